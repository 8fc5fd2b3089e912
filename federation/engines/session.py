"""An engine's five use cases. Each starts with empty directories and only its own inputs."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from federation.common.files import create_private_directory
from federation.common.tables import to_csv
from federation.engines.errors import EngineError
from federation.engines.installed import Engine
from federation.engines.model_archive import ModelArchiveError, pack_directory, unpack_archive
from federation.engines.outputs import Probabilities, read_metrics, read_predictions
from federation.engines.process import EngineProcess
from preprocessing.arrays import UInt16Image
from preprocessing.filesystem import is_regular_file, is_symlink
from training.outcomes import DEFAULT_OUTCOME, Outcome

DIRECTORY_LAYOUT = {
    "input_data_training": {"imagery": "training/imagery", "tabular": "training/tabular"},
    "input_data_evaluation": {"imagery": "evaluation/imagery", "tabular": "evaluation/tabular"},
    "input_data_inference": {"breast": {"raw": "inference/breast/raw"}},
    "input_model": "input_model",
    "input_models": "input_models",
    "output_model": "output_model",
    "output_inference_results": "inference_results",
}
METRICS_FILE = "evaluation_results.json"
SETTINGS_FILE = "user_vars.json"


class EngineSample(NamedTuple):
    image_pseudonym: str
    patient_pseudonym: str
    view_position: str
    label: int | None
    pixels: UInt16Image


class EngineSession:
    """Runs use cases in `process`. Models are passed and returned as model archives."""

    def __init__(
        self,
        process: EngineProcess,
        working_directory: Path,
        outcome: Outcome,
        check_cancelled: Callable[[], None],
    ) -> None:
        self.process = process
        self._outcome = outcome
        self._working_directory = working_directory
        self._check_cancelled = check_cancelled

    @property
    def inference_output_directory(self) -> Path:
        return self._working_directory / "inference_results"

    def train_model(self, model_path: Path | None, samples: Iterable[EngineSample]) -> bytes:
        """Train the model in `model_path` on `samples`, and return the trained model.

        If `model_path` is an empty archive, the engine trains from scratch.
        """
        self._reset_directories()
        is_pretrained = model_path is not None and self._unpack_input_model(model_path)
        self._write_samples(samples, "training/imagery", "training/tabular")
        use_case = "training_from_pretrained_model" if is_pretrained else "training_from_scratch"
        self.process.run_use_case(use_case)
        return self._pack_output_model()

    def merge_models(self, model_paths: Mapping[str, Path]) -> bytes:
        """Return the engine's aggregate of `model_paths`, which is keyed by hospital id."""
        self._reset_directories()
        input_directory = self._working_directory / "input_models"
        for hospital_id, model_path in model_paths.items():
            unpack_archive(model_path, input_directory / f"model_{hospital_id}")
        self.process.run_use_case("merging_models")
        return self._pack_output_model()

    def evaluate_model(self, model_path: Path, samples: Iterable[EngineSample]) -> dict[str, float]:
        self._reset_directories()
        self._unpack_input_model(model_path)
        self._write_samples(samples, "evaluation/imagery", "evaluation/tabular")
        self.process.run_use_case("evaluating_from_pretrained_model")
        return read_metrics(self._working_directory / METRICS_FILE)

    def run_inference(
        self, model_path: Path, samples: Iterable[EngineSample]
    ) -> Probabilities | None:
        """Return the label probabilities of `samples`, or `None` without a `predictions.csv`."""
        self._reset_directories()
        self._unpack_input_model(model_path)
        image_names = self._write_samples(samples, "inference/breast/raw")
        self.process.run_use_case("inferencing_from_pretrained_model")
        return read_predictions(self.inference_output_directory, image_names, self._outcome)

    def _reset_directories(self) -> None:
        _create_directories(self._working_directory, DIRECTORY_LAYOUT)
        (self._working_directory / METRICS_FILE).unlink(missing_ok=True)

    def _unpack_input_model(self, model_path: Path) -> bool:
        return unpack_archive(model_path, self._working_directory / "input_model")

    def _write_samples(
        self, samples: Iterable[EngineSample], image_directory: str, label_directory: str = ""
    ) -> list[str]:
        """Write `samples` as PNGs to `image_directory`, and return the file names.

        Also writes `labels.csv` if `label_directory` is set.
        """
        rows = []
        for sample in samples:
            image_name = f"{sample.image_pseudonym}.png"
            rows.append((image_name, sample.patient_pseudonym, sample.view_position, sample.label))
            image_path = self._working_directory / image_directory / image_name
            Image.fromarray(sample.pixels).save(image_path, compress_level=1)
            self._check_cancelled()
        if label_directory:
            table = to_csv([("image", "patient", "view", self._outcome.name), *rows])
            (self._working_directory / label_directory / "labels.csv").write_text(table)
        return [row[0] for row in rows]

    def _pack_output_model(self) -> bytes:
        try:
            return pack_directory(self._working_directory / "output_model")
        except ModelArchiveError as error:
            raise EngineError(f"The engine's output_model is invalid. {error}") from None


@contextmanager
def start_engine_session(
    engine: Engine,
    working_directory: Path,
    *,
    hospital_id: str | None,
    seed: int,
    check_cancelled: Callable[[], None],
    outcome: Outcome = DEFAULT_OUTCOME,
) -> Iterator[EngineSession]:
    """Run `engine` in `working_directory`, which is recreated on entry and deleted on exit.

    `hospital_id` is `None` on the hub. `check_cancelled` raises to cancel the current use case.
    `outcome` defines the columns of `labels.csv` and `predictions.csv`.
    """
    shutil.rmtree(working_directory, ignore_errors=True)
    create_private_directory(working_directory)
    (working_directory / SETTINGS_FILE).write_text(json.dumps(engine.settings))
    variables = {
        **_create_directories(working_directory, DIRECTORY_LAYOUT),
        "input_user_vars": str(working_directory / SETTINGS_FILE),
        "output_evaluation_results": str(working_directory / METRICS_FILE),
        "seed": seed % 2**31,
    }
    if hospital_id:
        variables["data_provider"] = hospital_id
    try:
        with EngineProcess(engine, working_directory, variables, check_cancelled) as process:
            yield EngineSession(process, working_directory, outcome, check_cancelled)
            process.request_shutdown()
    finally:
        shutil.rmtree(working_directory, ignore_errors=True)


def _create_directories(root: Path, layout: Mapping[str, object]) -> dict[str, object]:
    """Recreate the directories of `layout` under `root`, and return `layout` with full paths."""
    paths: dict[str, object] = {}
    for key, value in layout.items():
        if isinstance(value, dict):
            paths[key] = _create_directories(root, value)
        else:
            directory = root / str(value)
            _recreate_directory(directory)
            paths[key] = str(directory)
    return paths


def _recreate_directory(directory: Path) -> None:
    if is_symlink(directory) or is_regular_file(directory):
        directory.unlink()
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
