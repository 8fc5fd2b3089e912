"""Loading and updating `site.json`, and the names of other files in the data directory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from federation import protocol
from federation.common.errors import SetupError
from federation.common.files import lock_file, write_atomically
from federation.engines.installed import load_engines
from federation.formats.worker_settings import (
    ConfigFormatError,
    WorkerConfig,
    WorkerSettings,
    parse_config,
    serialise_config,
)
from preprocessing.filesystem import is_regular_file, path_exists
from preprocessing.settings import PIPELINE_VERSION

CONFIG_FILE = "site.json"
CONFIG_LOCK_FILE = "site.json.lock"
ENROLMENT_SEED_FILE = "enrolment.seed"
PAUSE_FILE = "paused"
RECEIVED_DIRECTORY = "received"
DOWNLOAD_DIRECTORY = "downloads"


class ConfigError(SetupError):
    """`site.json` is missing, unreadable or invalid."""


class NotEnrolledError(ConfigError):
    """`site.json` does not exist."""


def load_config(data_directory: Path) -> WorkerConfig:
    """Read `site.json` in `data_directory`. Raises `ConfigError` if it cannot be used."""
    path = data_directory / CONFIG_FILE
    try:
        if not path_exists(path):
            raise NotEnrolledError(f"{data_directory} is not enrolled. Run `mammofed enrol` first.")
        if not is_regular_file(path):  # Reading a FIFO would block.
            raise ConfigError(f"{path} is not a regular file, or a symlink to one.")
        return parse_config(path.read_bytes())
    except OSError as error:
        raise ConfigError(f"Cannot access {path}: {error.strerror}.") from error
    except ConfigFormatError as error:
        raise ConfigError(f"{path} is invalid: {error}") from None


def save_config(data_directory: Path, config: WorkerConfig) -> None:
    write_atomically(data_directory / CONFIG_FILE, serialise_config(config))


@contextmanager
def edit_config(data_directory: Path) -> Iterator[WorkerConfig]:
    """Yield the configuration under a file lock, and save it if the block succeeds.

    A running worker detects the change and restarts.
    """
    load_config(data_directory)  # Fails before a lock file is created in an unenrolled directory.
    with lock_file(data_directory / CONFIG_LOCK_FILE):
        config = load_config(data_directory)
        yield config
        save_config(data_directory, config)


def has_config_changed(data_directory: Path, config: WorkerConfig) -> bool:
    """Return whether `site.json` differs from `config`. Raises `ConfigError` if invalid."""
    return load_config(data_directory) != config


def build_worker_policy(data_directory: Path, settings: WorkerSettings) -> protocol.WorkerPolicy:
    """Return the policy and capabilities that the worker reports to the hub."""
    return protocol.WorkerPolicy(
        previews=protocol.PreviewPolicy(settings.previews.value),
        min_patients=settings.min_patients,
        pipeline_version=PIPELINE_VERSION,
        is_repository=settings.is_repository,
        engines=[engine.id for engine in load_engines(data_directory)],
    )
