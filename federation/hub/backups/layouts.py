"""The contents of each type of data directory."""

import os
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from federation.common.files import RESTORE_JOURNAL_FILE
from federation.runtime.config import DEFAULT_DATA_DIRECTORY, SQLITE_FILE
from preprocessing.filesystem import path_exists

RESTORED_MARKER_FILE = "restored"
STAGING_DIRECTORY = ".restore"
# Patterns of paths, relative to a data directory, that no backup contains. `*` also matches "/".
TRANSIENT_PATTERNS = (
    "*.lock",
    "*.draft",
    "*.partial",
    "*.sqlite3-*",
    "lost+found",
    RESTORED_MARKER_FILE,
    RESTORE_JOURNAL_FILE,
    STAGING_DIRECTORY,
)


@dataclass(frozen=True)
class DirectoryLayout:
    environment_variable: str
    default_directory: str
    marker_entry: str
    """The entry whose presence identifies this layout."""
    included_patterns: tuple[str, ...]
    excluded_patterns: tuple[str, ...]

    def get_configured_directory(self) -> Path:
        directory = os.environ.get(self.environment_variable) or self.default_directory
        return Path(directory).expanduser().resolve()

    def matches_directory(self, data_directory: Path) -> bool:
        return path_exists(data_directory / self.marker_entry)

    def includes_path(self, relative_path: str) -> bool:
        """Return whether a backup contains the file or directory `relative_path`."""
        return any(
            fnmatchcase(relative_path, pattern) for pattern in self.included_patterns
        ) and not any(
            fnmatchcase(relative_path, pattern)
            for pattern in (*TRANSIENT_PATTERNS, *self.excluded_patterns)
        )


# The keys are stored in each archive's manifest, as `kind`.
LAYOUTS = {
    "hub": DirectoryLayout(
        environment_variable="MAMMOFED_HOME",
        default_directory=DEFAULT_DATA_DIRECTORY,
        marker_entry="secrets",
        included_patterns=(SQLITE_FILE, "engines.json", "secrets", "secrets/*", "files", "files/*"),
        excluded_patterns=("files/uploads",),  # A restored hub requests them again.
    ),
    "hospital": DirectoryLayout(
        environment_variable="MAMMOFED_SITE_HOME",
        default_directory="~/.mammofed/site",
        marker_entry="site.json",
        included_patterns=("*",),
        excluded_patterns=(
            "downloads",
            "engine",
            "last-index",
            "index-report.txt",
            "enrolment.seed",
        ),
    ),
}
