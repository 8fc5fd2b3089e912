"""The format of a bundle: a safetensors file of preprocessed images, exported for a repository.

Each tensor is a square uint16 image whose name is the image's pseudonym. The safetensors metadata
has a JSON header with the pipeline settings and the patient pseudonym of each image. A second
key, which release 0.2.1 neither writes nor reads, describes the export.
"""

import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field
from safetensors import SafetensorError, safe_open

FORMAT_VERSION = 1
BUNDLE_SUFFIX = ".bundle"
METADATA_KEY = "mammofed"
EXPORT_METADATA_KEY = "mammofed-export"

_Pseudonym = Annotated[str, Field(pattern=r"^[0-9a-f]{20}$")]


class BundlePipeline(BaseModel):
    """The preprocessing pipeline's version and settings, which a bundle's images share."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    version: int
    size: Annotated[int, Field(ge=32, le=2048)]
    harmonised: bool


class BundleImage(NamedTuple):
    image_pseudonym: str
    patient_pseudonym: str
    pixels: NDArray[np.uint16]


class BundleExport(BaseModel):
    """The export that wrote a bundle. A hospital's later export has a greater `exported_at_ns`."""

    model_config = ConfigDict(frozen=True)

    hospital: _Pseudonym
    exported_at_ns: int
    # Set in an export's first bundle: the only images that a repository may retain, in any size.
    available_images: list[_Pseudonym] | None = None


class BundleSummary(NamedTuple):
    pipeline: BundlePipeline
    images: frozenset[str]
    export: BundleExport | None


class _VersionHeader(BaseModel):
    version: int = Field(default=1, exclude=True)  # Version 1 is written without this key.


class _BundleHeader(_VersionHeader):
    model_config = ConfigDict(extra="forbid")

    pipeline: BundlePipeline
    patients: dict[_Pseudonym, _Pseudonym]  # Maps an image to its patient.


def serialise_bundle(
    pipeline: BundlePipeline, images: Sequence[BundleImage], export: BundleExport | None = None
) -> bytes:
    patients = {image.image_pseudonym: image.patient_pseudonym for image in images}
    header = _BundleHeader(pipeline=pipeline, patients=patients)
    tensors = {image.image_pseudonym: image.pixels for image in images}
    metadata = {METADATA_KEY: header.model_dump_json()}
    if export:
        metadata[EXPORT_METADATA_KEY] = export.model_dump_json()
    return safetensors.numpy.save(tensors, metadata)


def read_bundle_summary(path: Path) -> BundleSummary:
    """Read the bundle at `path` without its pixels. Raises `ValueError` like `read_bundle`."""
    with _open_bundle(path) as file:
        metadata = file.metadata() or {}
    header = _parse_header(metadata.get(METADATA_KEY, ""))
    export_json = metadata.get(EXPORT_METADATA_KEY)
    export = BundleExport.model_validate_json(export_json) if export_json else None
    return BundleSummary(header.pipeline, frozenset(header.patients), export)


def read_bundle(path: Path) -> Iterator[tuple[BundlePipeline, BundleImage]]:
    """Yield each image of the bundle at `path`, with the bundle's pipeline.

    Raises `ValueError` if `path` is unreadable, is not a bundle, or has another format version.
    """
    with _open_bundle(path) as file:
        header = _parse_header((file.metadata() or {}).get(METADATA_KEY, ""))
        expected_shape = [header.pipeline.size, header.pipeline.size]
        for image_pseudonym, patient_pseudonym in header.patients.items():
            tensor = file.get_slice(image_pseudonym)
            dtype, shape = tensor.get_dtype(), tensor.get_shape()
            if (dtype, shape) != ("U16", expected_shape):
                raise ValueError(
                    f"Image {image_pseudonym} has dtype {dtype} and shape {shape}; "
                    f"expected U16 and {expected_shape}."
                )
            pixels = file.get_tensor(image_pseudonym)
            yield header.pipeline, BundleImage(image_pseudonym, patient_pseudonym, pixels)


@contextmanager
def _open_bundle(path: Path) -> Iterator[Any]:
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # Opening a pipe blocks forever.
            raise ValueError("The bundle is not a regular file.")
        with safe_open(path, framework="numpy") as file:
            yield file
    except (SafetensorError, OSError) as error:
        raise ValueError(str(error)) from error


def _parse_header(header_json: str) -> _BundleHeader:
    version = _VersionHeader.model_validate_json(header_json).version
    if version != FORMAT_VERSION:
        raise ValueError(
            f"The bundle's format version is {version}; expected {FORMAT_VERSION}. "
            "Upgrade mammofed."
        )
    return _BundleHeader.model_validate_json(header_json)
