import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from federation.worker.privacy.pseudonyms import (
    FINGERPRINT_FILE,
    INDEX_OUTPUT_FILES,
    KEY_FILE,
    Pseudonymiser,
    PseudonymKeyError,
    check_pseudonym_key,
    load_pseudonym_key,
)
from tests.federation.worker.test_doctor import run_doctor

DAMAGED_KEYS = {
    "is missing": None,
    "has 0 bytes": b"",
    "has 33 bytes": b"k" * 33,
    "only zero bytes": bytes(32),
    "does not match": b"k" * 32,
}


def assert_damaged_keys_are_rejected(data_directory):
    key_path = data_directory / KEY_FILE
    original_key = key_path.read_bytes()
    for message, key in DAMAGED_KEYS.items():
        key_path.unlink(missing_ok=True)
        if key is not None:
            key_path.write_bytes(key)
        with pytest.raises(PseudonymKeyError, match=message):
            check_pseudonym_key(data_directory)
        with pytest.raises(PseudonymKeyError, match=message):
            Pseudonymiser(data_directory).compute_pseudonym("hospital")
        assert key_path.exists() == (key is not None)
    key_path.write_bytes(original_key)
    assert load_pseudonym_key(data_directory) == original_key


def test_key_cannot_change_after_its_first_use(tmp_path):
    load_pseudonym_key(tmp_path)
    assert_damaged_keys_are_rejected(tmp_path)


def test_catalog_identifies_a_key_without_a_fingerprint(federation):
    east_worker = federation.add_hospital()
    east_worker.index_images()
    for name in (FINGERPRINT_FILE, *INDEX_OUTPUT_FILES):
        (east_worker.site.data_directory / name).unlink()
    assert_damaged_keys_are_rejected(east_worker.site.data_directory)


def test_key_is_not_created_after_an_index_whose_store_is_lost(tmp_path):
    (tmp_path / "last-index").touch()
    with pytest.raises(PseudonymKeyError, match="is missing"):
        load_pseudonym_key(tmp_path)


def test_unused_directory_passes_the_check_and_accepts_a_copied_key(tmp_path):
    check_pseudonym_key(tmp_path)
    assert list(tmp_path.iterdir()) == []
    (tmp_path / KEY_FILE).write_bytes(b"k" * 32)
    assert load_pseudonym_key(tmp_path) == b"k" * 32


def test_concurrent_first_uses_get_the_same_key(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        keys = set(pool.map(load_pseudonym_key, [tmp_path] * 8))
    assert keys == {(tmp_path / KEY_FILE).read_bytes()}


def test_doctor_reports_a_missing_key(federation):
    data_directory = federation.add_hospital().site.data_directory
    load_pseudonym_key(data_directory)
    (data_directory / KEY_FILE).unlink()
    assert "is missing" in run_doctor("--home", data_directory)["Key"]


def test_fifo_as_key_does_not_block(tmp_path):
    os.mkfifo(tmp_path / KEY_FILE)
    with pytest.raises(PseudonymKeyError, match="has 0 bytes"):
        check_pseudonym_key(tmp_path)
