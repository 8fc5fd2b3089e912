"""Archive the fixtures, and reject any that contain a local path of the capturing machine."""

import lzma
import sys
import tarfile
from pathlib import Path

from tests.rig.docs import ROOT as RELEASE_CHECKOUT

# This LZMA dictionary size deduplicates pixels across data directories, backups and exports.
FILTERS = [
    {
        "id": lzma.FILTER_LZMA2,
        "dict_size": 96 * 2**20,
        "mf": lzma.MF_HC4,
        "nice_len": 273,
        "depth": 24,
        "lp": 1,
        "pb": 1,
    }
]


def write_archive(archive_file, base_directory, directory_names):
    paths = [path for name in directory_names for path in (base_directory / name).rglob("*")]
    files = [path for path in paths if path.is_file()]
    # Hubs come last: each contains a backbone, which would evict the stores from the dictionary.
    files.sort(key=lambda path: ("hub" in path.parts or path.stem == "hub", path))
    with (
        lzma.open(archive_file, "wb", filters=FILTERS) as stream,
        tarfile.open(fileobj=stream, mode="w") as archive,
    ):
        for path in files:
            check_no_local_paths(path)
            archive.add(path, path.relative_to(base_directory), filter=clear_owner)


def clear_owner(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def check_no_local_paths(path):
    content = path.read_bytes()
    for directory in (RELEASE_CHECKOUT, sys.prefix, Path.home(), Path(__file__).parents[3]):
        assert f"{directory}/".encode() not in content, f"{path} contains {directory}."
