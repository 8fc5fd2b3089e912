"""The pretrained weights that the hub stores and serves, since a hospital may be offline."""

from functools import cache
from pathlib import Path

from django.conf import settings

from federation.common.errors import ConflictError
from federation.common.files import write_content_addressed
from training.model_file import ModelFileError, serialise_tensors
from training.networks.pretrained import DEFAULT_SOURCE, load_backbone


def get_backbone_path(sha256: str) -> Path:
    return settings.FILES_ROOT / "backbones" / sha256


def store_backbone() -> str:
    """Store the backbone and return its SHA-256. May download, so call outside a transaction."""
    try:
        return _store_converted_backbone(settings.HUB.backbone or DEFAULT_SOURCE)
    except (ModelFileError, OSError) as error:
        raise ConflictError(
            f"{error} The hub's administrator can set MAMMOFED_BACKBONE to a directory with "
            f"the model.safetensors of {DEFAULT_SOURCE}."
        ) from error


@cache
def _store_converted_backbone(source: str) -> str:
    return write_content_addressed(
        get_backbone_path(""), serialise_tensors(load_backbone(source))
    ).name
