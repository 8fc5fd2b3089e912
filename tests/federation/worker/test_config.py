import os

import pytest
from filelock import FileLock

from federation.common import files
from federation.common.errors import SetupError
from federation.worker.config import ConfigError, edit_config, has_config_changed, load_config
from tests.federation.formats.test_worker_settings import encode_config


def test_invalid_edit_does_not_count_as_unchanged(tmp_path):
    (tmp_path / "site.json").write_bytes(encode_config())
    config = load_config(tmp_path)
    assert not has_config_changed(tmp_path, config)
    (tmp_path / "site.json").write_bytes(encode_config().replace(b'"cleaned"', b'"Off"'))
    with pytest.raises(ConfigError, match=r"site\.json is invalid: choices\.previews"):
        has_config_changed(tmp_path, config)


@pytest.mark.parametrize("create_entry", [os.mkfifo, os.mkdir])
def test_special_file_is_rejected(tmp_path, create_entry):
    create_entry(tmp_path / "site.json")
    with pytest.raises(ConfigError, match="not a regular file"):
        load_config(tmp_path)


def test_wait_for_the_lock_times_out(tmp_path, monkeypatch):
    (tmp_path / "site.json").write_bytes(encode_config())
    monkeypatch.setattr(files, "LOCK_TIMEOUT_SECONDS", 0.01)
    with (
        FileLock(tmp_path / "site.json.lock"),
        pytest.raises(SetupError, match=r"has held .*site\.json\.lock"),
        edit_config(tmp_path),
    ):
        pass
