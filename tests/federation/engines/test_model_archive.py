import zipfile

import pytest

from federation.engines import model_archive
from federation.engines.model_archive import ModelArchiveError, pack_directory, unpack_archive


@pytest.mark.parametrize(
    "member_name", ["../out", "{outside}", "a/../../out", "a\\..\\out", "a//b", "x" * 300]
)
def test_unpacking_never_writes_outside_the_output_directory(tmp_path, member_name):
    archive_path = tmp_path / "model"
    with zipfile.ZipFile(archive_path, "w") as archive:
        archive.writestr(zipfile.ZipInfo(member_name.format(outside=tmp_path / "out")), "x")
    with pytest.raises(ModelArchiveError):
        unpack_archive(archive_path, tmp_path / "output")
    assert list(tmp_path.iterdir()) == [archive_path]


def test_size_limit_applies_to_packing_and_unpacking(tmp_path, monkeypatch):
    archive_path = tmp_path / "compressed"
    with zipfile.ZipFile(archive_path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("zeros", bytes(10**6))
    with pytest.raises(ModelArchiveError, match="exceeds the limit"):
        unpack_archive(archive_path, tmp_path / "output")
    monkeypatch.setattr(model_archive, "MAX_MODEL_BYTES", 100)
    with pytest.raises(ModelArchiveError, match="exceeds the limit"):
        pack_directory(tmp_path)
