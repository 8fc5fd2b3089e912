"""The worker's implementation of the services that a trainer uses during a job."""

import hashlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import cast

from federation.engines import installed
from federation.engines.errors import EngineError, EngineTimeoutError
from federation.engines.model_archive import ModelArchiveError
from federation.engines.session import EngineSample, EngineSession, start_engine_session
from federation.protocol import FailureCode, ModelRequest, StatisticsRequest
from federation.worker.attempt import Attempt
from federation.worker.errors import JobError
from federation.worker.handlers.datasets import DatasetLoader, StoreDataset
from federation.worker.store.database import Store
from training.data.datasets import Dataset, LabelledDataset
from training.evaluation.counts import Probabilities
from training.trainers.base import FeatureExtractor
from training.trainers.table import build_trainer

INFERENCE_DIRECTORY = "inferences"


class JobContext:
    """The trainer and datasets of one job. Implements `training.trainers.base.WorkerContext`."""

    def __init__(
        self, request: ModelRequest | StatisticsRequest, attempt: Attempt, store: Store
    ) -> None:
        self._attempt, self._store = attempt, store
        self.trainer = build_trainer(request.trainer.name, request.trainer.options)
        self.datasets = DatasetLoader(request.manifest, attempt, store)

    def fetch_file(self, sha256: str) -> Path:
        return self._attempt.fetch_file(sha256)

    def report_progress(self, completed_count: int, total_count: int) -> None:
        self._attempt.report_progress(completed_count, total_count)

    def load_features[Images: Dataset](
        self, images: Images, extractor_key: str, build_extractor: Callable[[], FeatureExtractor]
    ) -> Images:
        store, dataset = self._store, cast(StoreDataset, images)
        description = f"{extractor_key} {self.datasets.pipeline_settings.key}"
        cache_key = hashlib.sha256(description.encode()).hexdigest()[:24]
        uncached_entries = [
            (index, entry)
            for index, entry in enumerate(dataset.entries)
            if not store.has_features(entry.content_hash, cache_key)
        ]
        if uncached_entries:
            extract_features = build_extractor()
            for completed_count, (index, entry) in enumerate(uncached_entries, start=1):
                features = extract_features(dataset.load_batch([index])[0])
                store.save_features(entry.content_hash, cache_key, features)
                self.report_progress(completed_count, len(uncached_entries))
        feature_dataset = replace(
            dataset, read_array=lambda content_hash: store.get_features(content_hash, cache_key)
        )
        return cast(Images, feature_dataset)

    @contextmanager
    def start_engine(self, engine_id: str, seed: int) -> Iterator[EngineAdapter]:
        site = self._attempt.site
        engine = installed.find_engine(site.data_directory, engine_id)
        if not engine:
            raise JobError(FailureCode.ENGINE_MISSING, f"The engine {engine_id} is not installed.")
        output_directory = site.data_directory / INFERENCE_DIRECTORY / str(self._attempt.job_id)
        try:
            with start_engine_session(
                engine,
                site.data_directory / "engine",
                hospital_id=str(site.hospital_id),
                seed=seed,
                outcome=self.datasets.outcome,
                check_cancelled=lambda: self.report_progress(0, 0),
            ) as session:
                yield EngineAdapter(session, output_directory)
        except EngineTimeoutError as error:
            raise JobError(FailureCode.ENGINE_HUNG, str(error)) from error
        except (EngineError, ModelArchiveError) as error:
            raise JobError(FailureCode.ENGINE_FAILED, str(error)) from error


class EngineAdapter:
    """Passes datasets to an engine. Implements `training.trainers.base.EngineSession`."""

    def __init__(self, session: EngineSession, output_directory: Path) -> None:
        self._session, self._output_directory = session, output_directory

    def train_model(self, model_path: Path | None, images: LabelledDataset) -> bytes:
        return self._session.train_model(model_path, _iterate_cases(images, images.labels))

    def evaluate_model(self, model_path: Path, images: LabelledDataset) -> dict[str, float]:
        return self._session.evaluate_model(model_path, _iterate_cases(images, images.labels))

    def run_inference(self, model_path: Path, images: Dataset) -> Probabilities | None:
        return self._session.run_inference(model_path, _iterate_cases(images, labels=None))

    def save_inference_output(self) -> None:
        shutil.rmtree(self._output_directory, ignore_errors=True)
        self._output_directory.parent.mkdir(exist_ok=True)
        shutil.move(self._session.inference_output_directory, self._output_directory)


def _iterate_cases(images: Dataset, labels: Sequence[int] | None) -> Iterator[EngineSample]:
    for index, entry in enumerate(cast(StoreDataset, images).entries):
        label = None if labels is None else labels[index]
        yield EngineSample(
            entry.image, entry.patient, entry.view, label, images.load_batch([index])[0]
        )
