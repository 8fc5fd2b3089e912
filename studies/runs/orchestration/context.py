"""The hub's implementation of the services that a trainer uses during a run."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings

from federation.common.files import (
    AtomicFileWriter,
    create_private_directory,
    write_content_addressed,
)
from federation.engines import installed, model_archive
from studies.runs import backbones
from studies.runs.models import WORKING_STATES, Run
from training.aggregation.base import Update

log = logging.getLogger(__name__)

STOP_CHECK_INTERVAL_SECONDS = 1


class RunContext:
    """Implements `training.trainers.base.HubContext` for `run`."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._stop_checked_at = time.monotonic()

    def store_file(self, write_file: Callable[[Path], object]) -> Path:
        with AtomicFileWriter(self._run.directory) as draft:
            draft.write_with(write_file)
            return draft.commit(draft.sha256)

    def store_backbone(self) -> str:
        return backbones.store_backbone()

    def get_backbone_path(self, sha256: str) -> Path:
        return backbones.get_backbone_path(sha256)

    @contextmanager
    def create_scratch_directory(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(
            dir=create_private_directory(settings.HUB.data_directory / "engines")
        ) as name:
            yield Path(name)

    def store_archive(self, directory: Path | None) -> Path:
        return write_content_addressed(self._run.directory, model_archive.pack_directory(directory))

    def extract_archive(self, archive_path: Path, directory: Path) -> bool:
        return model_archive.unpack_archive(archive_path, directory)

    def has_engine(self, engine_id: str) -> bool:
        return installed.find_engine(settings.HUB.data_directory, engine_id) is not None

    def aggregate_with_engine(
        self, engine_id: str, updates: Sequence[Update], scratch_directory: Path
    ) -> Path:
        """Aggregate `updates` with engine `engine_id`, and store the resulting model.

        Raises `InterruptedError` if the run is paused or cancelled during aggregation.
        """
        # Most hubs have no engine, and these modules would add 15 MB to each of their processes.
        from federation.engines.errors import EngineError
        from federation.engines.session import start_engine_session

        run = self._run
        engine = installed.find_engine(settings.HUB.data_directory, engine_id)
        if not engine:
            raise ValueError(f"{engine_id} is no longer installed on the hub.")
        try:
            with start_engine_session(
                engine,
                scratch_directory / "work",
                hospital_id=None,
                seed=run.seed + run.round_number,
                check_cancelled=self._raise_if_run_stopped,
            ) as session:
                archive = session.merge_models(
                    {str(update.hospital_id): update.path for update in updates}
                )
        except EngineError as error:
            log.warning("%s", error)
            raise ValueError(
                f"The engine failed to aggregate. See the hub's log, under run={run.pk}."
            ) from error
        return write_content_addressed(run.directory, archive)

    def _raise_if_run_stopped(self) -> None:
        if time.monotonic() > self._stop_checked_at + STOP_CHECK_INTERVAL_SECONDS:
            self._stop_checked_at = time.monotonic()
            if not Run.objects.filter(pk=self._run.pk, state__in=WORKING_STATES).exists():
                raise InterruptedError
