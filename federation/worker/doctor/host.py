"""Checks of the worker's files, disk, engines and GPU."""

import os
import shutil
import sqlite3
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from federation.common.errors import SetupError
from federation.engines.installed import load_engines
from federation.formats.worker_settings import WorkerSettings
from federation.worker.doctor.checks import AdvisoryError, Check
from federation.worker.privacy.opt_outs import lock_catalog, summarise_opt_outs
from federation.worker.privacy.preconditions import is_paused
from federation.worker.store.database import STORE_FILE, Store, build_damage_error
from federation.worker.store.ownership import load_history
from federation.worker.store.scanning import find_image_paths
from preprocessing.filesystem import is_directory, path_exists
from preprocessing.labels import TableError, read_table

MIN_FREE_BYTES = 10**9
STORE_BYTES_PER_IMAGE = 200_000


class HostChecker:
    """Checks the worker's machine. Each check can run after a previous check has failed."""

    def __init__(self, data_directory: Path, settings: WorkerSettings) -> None:
        self._data_directory = data_directory
        self._settings = settings
        self._image_count = 0

    def list_checks(self) -> Iterator[Check]:
        yield Check("Images", self._check_images)
        yield Check("Labels", self._check_labels)
        yield Check("Store", self._check_store)
        yield Check("Opt-outs", self._check_opt_outs)
        yield Check("Disk", self._check_disk)
        yield Check("Engines", self._check_engines)
        yield Check("GPU", _check_gpu)
        yield Check("Pause", self._check_pause)

    def _check_images(self) -> str:
        image_directory = self._settings.images
        if not is_directory(image_directory):
            raise SetupError(
                f"The directory {image_directory} does not exist. Mount it, or correct `images` "
                "in site.json."
            )
        paths = find_image_paths(image_directory, self._data_directory)
        self._image_count = len(paths)
        if unreadable_paths := [path for path in paths if not os.access(path, os.R_OK)]:
            raise SetupError(
                f"{len(unreadable_paths):,} files are unreadable, such as {unreadable_paths[0]}. "
                "Grant this user read permission."
            )
        if not paths:
            raise SetupError(
                f"{image_directory} contains no images. Check that the correct share is mounted."
            )
        return f"{len(paths):,} files."

    def _check_labels(self) -> str:
        if not self._settings.labels:
            if self._settings.is_repository:
                return "A repository needs no label table."
            raise AdvisoryError(
                "No label table is configured, so training is impossible. "
                "Set `labels` in site.json."
            )
        try:
            table = read_table(self._settings.labels, self._settings.table)
        except TableError as error:
            raise SetupError(str(error)) from None
        if table.warnings:
            raise AdvisoryError(" ".join(table.warnings))
        return f"{len(table.rows):,} rows."

    def _open_store(self) -> Store:
        path = self._data_directory / STORE_FILE
        # SQLite would treat the file as a new database.
        if path_exists(path) and not path.stat().st_size:
            raise build_damage_error(self._data_directory, "the file is empty")
        return Store(self._data_directory)

    def _check_store(self) -> str:
        if not path_exists(self._data_directory / STORE_FILE):
            return "Nothing is indexed yet."
        with _translate_store_errors(), self._open_store() as store:
            store.verify_integrity()
            with lock_catalog(self._data_directory):
                load_history(store)
        return "Intact."

    def _check_opt_outs(self) -> str:
        if not self._settings.opt_outs:
            return "No list is set."
        with _translate_store_errors(), self._open_store() as store:
            summary = summarise_opt_outs(self._settings, store)
        message = (
            f"{summary.match_count:,} of its {summary.entry_count:,} entries name a patient here."
        )
        if summary.entry_count and summary.anonymous_image_count:
            consequence = "only their paths can match it"
            if summary.match_count < summary.entry_count:
                consequence = "they are withheld while an entry matches nobody"
            raise AdvisoryError(
                f"{message} {summary.anonymous_image_count:,} images never had a patient id, so "
                f"{consequence}. Add them to the label table, or set --patient-from."
            )
        if summary.entry_count and not summary.match_count:
            raise AdvisoryError(
                f"{message} Check that it has the ids of the label table or the DICOM headers."
            )
        return message

    def _check_disk(self) -> str:
        directory = self._data_directory
        if not os.access(directory, os.W_OK):
            raise SetupError(f"This user cannot write to {directory}. Run as its owner.")
        free_bytes = shutil.disk_usage(directory).free
        store_path = directory / STORE_FILE
        store_bytes = store_path.stat().st_size if path_exists(store_path) else 0
        growth_bytes = max(self._image_count * STORE_BYTES_PER_IMAGE - store_bytes, 0)
        required_bytes = MIN_FREE_BYTES + growth_bytes
        if free_bytes < required_bytes:
            raise SetupError(
                f"{directory} has {free_bytes / 1e9:.1f} GB free. "
                f"Increase the free space to {required_bytes / 1e9:.1f} GB."
            )
        return f"{free_bytes / 1e9:,.0f} GB free."

    def _check_engines(self) -> str:
        engines = load_engines(self._data_directory)
        for engine in engines:
            if not shutil.which(engine.command[0]):
                raise SetupError(
                    f"{engine.command[0]} is not executable. Add the engine {engine.id} again, "
                    "or remove it."
                )
        return f"{', '.join(engine.id for engine in engines) or 'None'}."

    def _check_pause(self) -> str:
        if is_paused(self._data_directory):
            raise AdvisoryError("The worker is paused. Run `mammofed resume`.")
        return "Not paused."


@contextmanager
def _translate_store_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise SetupError(f"{STORE_FILE} cannot be opened: {error}.") from None


def _check_gpu() -> str:
    import torch

    if torch.cuda.is_available():
        return f"{torch.cuda.get_device_name()}."
    if not _has_nvidia_gpu():
        return "None, so training uses the CPU."
    fix = "Update the NVIDIA driver" if torch.version.cuda else "Install torch's CUDA build"
    raise AdvisoryError(f"A GPU is installed, but torch {torch.__version__} cannot use it. {fix}.")


def _has_nvidia_gpu() -> bool:
    nvidia_smi = shutil.which("nvidia-smi")
    if not nvidia_smi:
        return False
    try:
        process = subprocess.run([nvidia_smi, "-L"], capture_output=True, timeout=30)
    except subprocess.TimeoutExpired:
        raise AdvisoryError("nvidia-smi does not respond. Check the NVIDIA driver.") from None
    return process.stdout.startswith(b"GPU")
