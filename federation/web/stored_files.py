"""Verification of the hub's content-addressed files before they are served or copied."""

import logging
from pathlib import Path

from django.conf import settings

from federation.common.errors import ConflictError
from federation.common.files import describe_file_damage

log = logging.getLogger(__name__)


class DamagedFileError(ConflictError, ValueError):
    """A stored file is missing or damaged. A request returns status 409, and a run fails."""


def require_intact_files(*paths: Path) -> None:
    """Raise `DamagedFileError` unless the SHA-256 of each of `paths` equals its file name."""
    for path in paths:
        if damage := describe_file_damage(path):
            message = (
                f"The hub's file {path.relative_to(settings.HUB.data_directory)} {damage}. "
                "The hub's administrator must restore it from a backup."
            )
            log.error("%s", message)
            raise DamagedFileError(message)
