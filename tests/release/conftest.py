import shutil

import pytest

from tests.release.archives import extract_archive


@pytest.fixture(scope="session")
def fixture_directory(tmp_path_factory):
    """Return a directory with every archive extracted. Tests must not modify its files."""
    directory = tmp_path_factory.mktemp("release")
    for name in ("inputs", "models", "deployments"):
        extract_archive(name, directory)
    yield directory
    shutil.rmtree(directory)
