"""The state that all of a worker's jobs and threads share."""

import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from federation.formats.worker_settings import WorkerConfig, WorkerSettings
from federation.worker.egress import Egress
from federation.worker.instance import compute_instance_id
from federation.worker.privacy.preconditions import is_paused


@dataclass(frozen=True)
class SiteContext:
    data_directory: Path
    settings: WorkerSettings
    egress: Egress
    stop_event: threading.Event
    hospital_id: int

    @classmethod
    def from_config(cls, data_directory: Path, config: WorkerConfig) -> Self:
        egress = Egress.from_config(config, compute_instance_id(data_directory))
        return cls(data_directory, config.settings, egress, threading.Event(), config.hospital_id)

    @property
    def is_paused(self) -> bool:
        return is_paused(self.data_directory)
