"""The local preconditions for sending any data other than a status code."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from federation.common.errors import SetupError
from federation.common.files import write_atomically
from federation.formats.worker_settings import WorkerConfig, WorkerSettings
from federation.protocol import BlockReason
from federation.worker.config import PAUSE_FILE, load_config
from federation.worker.privacy.consent import load_consent_record
from federation.worker.privacy.opt_outs import validate_opt_out_list
from federation.worker.privacy.pseudonyms import Pseudonymiser
from preprocessing.filesystem import is_regular_file, path_exists

RESTORED_FILE = "restored"
# The content of the pause file if the worker paused itself. `mammofed pause` leaves it empty.
OUTDATED_SETTINGS_CONTENT = BlockReason.SETTINGS_OUTDATED.encode()


class BlockedError(SetupError):
    """The worker may send only `reason`. The message contains a file path, so it is never sent."""

    def __init__(self, reason: BlockReason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@contextmanager
def block_on_error(reason: BlockReason) -> Iterator[None]:
    """Re-raise a `SetupError` or `OSError` as a `BlockedError` with `reason`."""
    try:
        yield
    except (SetupError, OSError) as error:
        raise BlockedError(reason, str(error)) from error


def is_paused(data_directory: Path) -> bool:
    return path_exists(data_directory / PAUSE_FILE)


def is_restored(data_directory: Path) -> bool:
    """Return whether `data_directory` was restored and not yet reconciled with the hub."""
    return path_exists(data_directory / RESTORED_FILE)


def pause_for_outdated_settings(data_directory: Path) -> None:
    write_atomically(data_directory / PAUSE_FILE, OUTDATED_SETTINGS_CONTENT)


def load_validated_config(data_directory: Path) -> WorkerConfig:
    """Return the configuration in `data_directory`.

    Raises `BlockedError` if the configuration, the pseudonym key or the consent record is invalid.
    """
    with block_on_error(BlockReason.SETTINGS_INVALID):
        config = load_config(data_directory)
        pause_path = data_directory / PAUSE_FILE
        pause_content = pause_path.read_bytes() if is_regular_file(pause_path) else b""
    with block_on_error(BlockReason.KEY_INVALID):
        Pseudonymiser(data_directory).compute_pseudonym("hospital")
    with block_on_error(BlockReason.CONSENT_RECORD_INVALID):
        load_consent_record(data_directory)
    if pause_content == OUTDATED_SETTINGS_CONTENT:
        raise BlockedError(
            BlockReason.SETTINGS_OUTDATED,
            f"{data_directory} was restored or copied, and this hospital's settings changed after "
            "that backup. Check the opt-out list's path and the other settings in site.json, and "
            "the engines. Then run `mammofed resume`.",
        )
    return config


def require_valid_opt_out_list(data_directory: Path, settings: WorkerSettings) -> None:
    with block_on_error(BlockReason.OPT_OUTS_INVALID):
        validate_opt_out_list(data_directory, settings)


def require_egress_allowed(data_directory: Path, settings: WorkerSettings) -> None:
    """Raise `SetupError` unless data that was prepared under `settings` may be sent now.

    The opt-out list is not read here: it is validated when it is applied to the store.
    """
    if load_validated_config(data_directory).settings != settings:
        raise SetupError("The settings have changed since the data was prepared.")
    if is_paused(data_directory):
        raise SetupError("The worker is paused, so no data may be sent. Run `mammofed resume`.")
    if is_restored(data_directory):
        raise SetupError(
            f"{data_directory} was restored, and its settings may be outdated. "
            "Start `mammofed worker`, which checks them with the hub."
        )
