"""The conformance check, which simulates the engine calls of two workers and a hub."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from federation.engines.errors import EngineError
from federation.engines.installed import Engine
from federation.engines.outputs import PREDICTIONS_FILE
from federation.engines.process import SHUTDOWN_TIMEOUT_SECONDS
from federation.engines.session import EngineSample, start_engine_session
from preprocessing.settings import Settings
from training.outcomes import DEFAULT_OUTCOME

SAMPLE_COUNT = 30


def check_engine(engine: Engine) -> Iterator[str]:
    """Yield a line for each check that `engine` passes; raise `EngineError` at a failed check."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        first_model = Path(temporary_directory, "first")
        second_model = Path(temporary_directory, "second")
        merged_model = Path(temporary_directory, "merged")
        start_session = partial(
            start_engine_session,
            engine,
            Path(temporary_directory, "work"),
            seed=1,
            check_cancelled=lambda: None,
        )
        with start_session(hospital_id="1") as session:
            yield "/api/ping"
            first_model.write_bytes(session.train_model(None, _generate_samples(1)))
            yield f"training_from_scratch: a model of {first_model.stat().st_size:,} bytes"
            second_model.write_bytes(session.train_model(first_model, _generate_samples(2)))
            yield "training_from_pretrained_model"
        with start_session(hospital_id=None) as session:
            merged_model.write_bytes(session.merge_models({"1": first_model, "2": second_model}))
            yield "merging_models"
        with start_session(hospital_id="1") as session:
            metrics = session.evaluate_model(merged_model, _generate_samples(3))
            yield f"evaluating_from_pretrained_model: {', '.join(metrics) or 'no metric'}"
            probabilities = session.run_inference(merged_model, _generate_samples(3))
            if not any(session.inference_output_directory.iterdir()):
                raise EngineError("The engine wrote no file to output_inference_results.")
            if probabilities is None:
                detail = f"no {PREDICTIONS_FILE}, so only its own metrics"
            else:
                detail = f"with {PREDICTIONS_FILE}"
            yield f"inferencing_from_pretrained_model: {detail}"
            if not session.process.request_shutdown():
                raise EngineError(
                    f"The engine did not exit within {SHUTDOWN_TIMEOUT_SECONDS} s of /api/end."
                )
            yield "/api/end"


def _generate_samples(seed: int) -> Iterator[EngineSample]:
    """Yield half discs of Gaussian noise from `seed`; mean intensity increases with the label."""
    rng = np.random.default_rng(seed)
    size = Settings().size
    rows, columns = np.ogrid[:size, :size]
    breast_mask = np.hypot(rows - size / 2, columns) < size / 2
    for index in range(SAMPLE_COUNT):
        label = index % len(DEFAULT_OUTCOME.classes) + 1
        noise = rng.normal(15_000 + 5000 * label, 3000, (size, size)).clip(1)
        yield EngineSample(
            f"{seed:010}{index:010}",
            f"{seed:010}{index // 2:010}",
            ("CC", "MLO")[index % 2],
            label,
            np.where(breast_mask, noise, 0).astype(np.uint16),
        )
