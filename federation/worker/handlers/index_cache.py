"""The cache of the last index result, keyed by a hash of all the index job's inputs."""

import hashlib
from contextlib import suppress
from importlib.metadata import version

from pydantic import ValidationError

from federation.common.files import write_atomically
from federation.protocol import IndexRequest, IndexResult
from federation.worker.context import SiteContext
from federation.worker.privacy.opt_outs import compute_fingerprint
from federation.worker.privacy.pseudonyms import Pseudonymiser
from federation.worker.store.database import FileRecord, Store
from federation.worker.store.settling import read_table_bytes
from preprocessing.settings import Settings

CACHE_FILE = "last-index"


class IndexCache:
    """The file `last-index`: a cache key on the first line, and then an `IndexResult` as JSON.

    Construct this before reading the label table, so that an edit in between invalidates the cache.
    """

    def __init__(
        self, request: IndexRequest, files: list[FileRecord], site: SiteContext, store: Store
    ) -> None:
        self._path = site.data_directory / CACHE_FILE
        self._store = store
        settings = site.settings
        software_version = version("mammofed"), Settings().key
        key_fingerprint = Pseudonymiser(site.data_directory).compute_pseudonym("hospital")
        contents = [(file.path, file.content_hash) for file in files]
        inputs = [software_version, request, settings, key_fingerprint, contents]
        self._input_hash = hashlib.sha256(ascii(inputs).encode())
        self._input_hash.update(compute_fingerprint(settings))
        self._input_hash.update(read_table_bytes(settings.labels))

    def load_result(self) -> IndexResult | None:
        """Return the cached result, or `None` if it is missing, stale or in another format."""
        with suppress(FileNotFoundError, ValidationError), self._path.open("rb") as file:
            if file.readline() == self._compute_key_line():
                return IndexResult.model_validate_json(file.read())
        return None

    def save_result(self, result: IndexResult) -> None:
        write_atomically(self._path, self._compute_key_line() + result.model_dump_json().encode())

    def _compute_key_line(self) -> bytes:
        """Hash the job's inputs and the catalog, which an opt-out or a restore can change."""
        key_hash = self._input_hash.copy()
        key_hash.update(ascii(self._store.list_entries()).encode())
        return f"{key_hash.hexdigest()}\n".encode()
