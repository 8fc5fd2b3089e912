"""The model file format: safetensors, with the `ModelSpec` as JSON in its metadata.

That JSON includes a checksum, except in checkpoints and updates. They are named by their SHA-256,
and a second hash would slow down every round.
"""

import hashlib
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from training.config import ModelSpec, Normalisation
from training.outcomes import (
    DEFAULT_OUTCOME,
    LabelGrouping,
    MergeRule,
    Outcome,
    PredictionTarget,
    Unit,
)

Weights = dict[str, NDArray[np.float32]]
Shapes = dict[str, tuple[int, ...]]

# safetensors writes metadata keys in no fixed order: a second key would make equal models differ.
SPEC_KEY = "mammofed"
CHECKSUM_KEY = "checksum"
INPUT_SIZES = range(32, 2049, 32)
# The number of consecutive zeros that marks a file without a checksum as damaged. Biases and heads
# are initialised to zero, and training leaves some of their elements at zero.
DAMAGED_ZERO_RUN_LENGTH = 4
DAMAGED_ZERO_RUN_LENGTH_IF_ZERO_INITIALISED = 64


class ModelFileError(ValueError):
    """A model file, or the weights in it, cannot be used."""


def serialise_model(weights: Weights, spec: ModelSpec) -> bytes:
    """Return the bytes of a model file, which are deterministic in `weights` and `spec`."""
    return safetensors.numpy.save(_make_contiguous(weights), _build_metadata(weights, spec))


def save_model(weights: Weights, spec: ModelSpec, path: Path) -> None:
    """Write the bytes of `serialise_model` to `path`, without a second copy in memory."""
    safetensors.numpy.save_file(_make_contiguous(weights), path, _build_metadata(weights, spec))


def serialise_checkpoint(weights: Weights, spec: ModelSpec) -> bytes:
    """Serialise `weights` and `spec` without a checksum, for content-addressed storage."""
    return safetensors.numpy.save(_make_contiguous(weights), {SPEC_KEY: serialise_spec(spec)})


def save_checkpoint(weights: Weights, spec: ModelSpec, path: Path) -> None:
    """Write the bytes of `serialise_checkpoint` to `path`, without a second copy in memory."""
    safetensors.numpy.save_file(_make_contiguous(weights), path, {SPEC_KEY: serialise_spec(spec)})


def serialise_tensors(tensors: Weights) -> bytes:
    return safetensors.numpy.save(_make_contiguous(tensors))


def _build_metadata(weights: Weights, spec: ModelSpec) -> dict[str, str]:
    fields = json.loads(serialise_spec(spec))
    fields[CHECKSUM_KEY] = _compute_checksum(weights, fields)
    return {SPEC_KEY: json.dumps(fields, sort_keys=True)}


def _compute_checksum(weights: Weights, spec_fields: dict[str, Any]) -> str:
    """Return the SHA-256 of `spec_fields`, and of each tensor's name, shape and values."""
    checksum = hashlib.sha256(
        json.dumps([spec_fields, get_shapes(weights)], sort_keys=True).encode()
    )
    for name in sorted(weights):
        checksum.update(np.ravel(weights[name]).data)
    return checksum.hexdigest()


def serialise_spec(spec: ModelSpec) -> str:
    """Return `spec` as JSON under its stored keys. `outcome` is omitted if it is the default."""
    fields = {
        "network": spec.architecture,
        "normalisation": asdict(spec.normalisation),
        "pipeline_version": spec.pipeline_version,
        "input_size": spec.input_size,
        "harmonised": spec.harmonised,
        "task": spec.target.grouping,
        "threshold": spec.threshold,
    }
    if spec.target.outcome != DEFAULT_OUTCOME:
        fields["outcome"] = asdict(spec.target.outcome)
    return json.dumps(fields, sort_keys=True)


def _make_contiguous(weights: Weights) -> Weights:
    # safetensors copies an array's buffer and ignores its strides.
    return {name: np.asarray(tensor, order="C") for name, tensor in weights.items()}


class ModelFile(Mapping[str, NDArray[np.float32]]):
    """The tensors of an untrusted model file, each read from disk on access."""

    def __init__(self, path: Path) -> None:
        try:
            self._file = safe_open(path, framework="numpy", backend="pread")
        except OSError as error:
            raise ModelFileError(f"The model file cannot be opened: {error}") from error
        except SafetensorError as error:
            raise ModelFileError(
                f"The model is not a valid safetensors file ({error}). Download it again."
            ) from error
        self.shapes: Shapes = {}
        for name in self._file.keys():  # noqa: SIM118 - safe_open is not a mapping
            tensor_slice = self._file.get_slice(name)
            dtype = tensor_slice.get_dtype()
            if dtype != "F32":
                raise ModelFileError(f"Tensor {name!r} has dtype {dtype}; expected F32.")
            self.shapes[name] = tuple(tensor_slice.get_shape())

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        tensor: NDArray[np.float32] = self._file.get_tensor(name)
        return tensor

    def __iter__(self) -> Iterator[str]:
        return iter(self.shapes)

    def __len__(self) -> int:
        return len(self.shapes)

    @property
    def spec(self) -> ModelSpec:
        return _parse_spec(self.metadata)

    @property
    def metadata(self) -> dict[str, str]:
        return self._file.metadata() or {}


def load_model(path: Path) -> tuple[Weights, ModelSpec]:
    """Read the model file `path`. Raises `ModelFileError` if it is invalid or damaged."""
    model_file = ModelFile(path)
    weights, spec = dict(model_file), model_file.spec
    fields = json.loads(model_file.metadata[SPEC_KEY])
    checksum = fields.pop(CHECKSUM_KEY, None)
    if checksum is None:
        _reject_zeroed_ranges(weights)
    elif checksum != _compute_checksum(weights, fields):
        raise ModelFileError(
            "The model file is damaged: its content does not match its checksum. Download it again."
        )
    return weights, spec


def load_checkpoint(path: Path) -> tuple[Weights, ModelSpec]:
    """Read the model file `path`, whose SHA-256 the caller has verified."""
    model_file = ModelFile(path)
    return dict(model_file), model_file.spec


def load_tensors(path: Path) -> Weights:
    """Read the tensors in `path`. If its name is a SHA-256, the content must match it."""
    if re.fullmatch("[0-9a-f]{64}", path.name):
        try:
            with path.open("rb") as file:
                sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise ModelFileError(f"The stored file cannot be read: {error}") from error
        if sha256 != path.name:
            raise ModelFileError(f"The stored file {path} is damaged: its SHA-256 is {sha256}.")
    return dict(ModelFile(path))


def _reject_zeroed_ranges(weights: Weights) -> None:
    """Raise `ModelFileError` for zeroed ranges in `weights`. Release 0.2.1 wrote no checksum."""
    for name, tensor in weights.items():
        is_zero = tensor.reshape(-1).view(np.uint32) == 0
        if not is_zero.any():
            continue
        run_length = DAMAGED_ZERO_RUN_LENGTH
        if name.endswith(".bias") or name in ("head.linear.weight", "head.centre"):
            if is_zero.all():
                continue
            run_length = DAMAGED_ZERO_RUN_LENGTH_IF_ZERO_INITIALISED
        elif name.startswith("backbone.") and tensor.ndim > 1 and not is_zero.all():
            # A BatchNorm gain of zero is folded into a filter that is entirely zero.
            filters = is_zero.reshape(len(tensor), -1)
            is_zero = filters[~filters.all(axis=1)].reshape(-1)
        if b"\x01" * run_length in is_zero.tobytes():
            raise ModelFileError(
                f"The model file is damaged: tensor {name!r} has {run_length} or more "
                "consecutive zeros. Download it again."
            )


def get_shapes(weights: Weights) -> Shapes:
    return {name: tensor.shape for name, tensor in weights.items()}


def validate_weights(weights: Weights, reference: Weights) -> None:
    """Raise `ModelFileError` unless `weights` is finite and has the shapes of `reference`."""
    validate_shapes(get_shapes(weights), get_shapes(reference))
    for name, tensor in weights.items():
        validate_tensor(name, tensor)


def validate_shapes(shapes: Shapes, expected_shapes: Shapes) -> None:
    if missing_names := expected_shapes.keys() - shapes.keys():
        raise ModelFileError(
            f"The weights lack tensor {min(missing_names)!r}; they belong to another network."
        )
    if unexpected_names := shapes.keys() - expected_shapes.keys():
        raise ModelFileError(
            f"Tensor {min(unexpected_names)!r} is unknown; the weights belong to another network."
        )
    for name, expected_shape in expected_shapes.items():
        if shapes[name] != expected_shape:
            raise ModelFileError(
                f"Tensor {name!r} has shape {shapes[name]}; expected {expected_shape}."
            )


def validate_tensor(name: str, tensor: NDArray[np.float32]) -> None:
    if tensor.dtype != np.float32:
        raise ModelFileError(f"Tensor {name!r} has dtype {tensor.dtype}; expected float32.")
    if not np.isfinite(tensor).all():
        raise ModelFileError(
            f"Tensor {name!r} is not finite: training diverged. Lower the learning rate."
        )


def _parse_spec(metadata: dict[str, str]) -> ModelSpec:
    if SPEC_KEY not in metadata:
        raise ModelFileError(
            f"The file's metadata has no key {SPEC_KEY!r}. Use a model from a run's page."
        )
    try:
        fields = json.loads(metadata[SPEC_KEY])
        normalisation = Normalisation(
            offset=float(fields["normalisation"]["offset"]),
            scale=float(fields["normalisation"]["scale"]),
            per_image=bool(fields["normalisation"]["per_image"]),
        )
        architecture, grouping = str(fields["network"]), str(fields["task"])
        input_size, threshold = int(fields["input_size"]), float(fields["threshold"])
        pipeline_version, harmonised = int(fields["pipeline_version"]), bool(fields["harmonised"])
        outcome = _parse_outcome(fields["outcome"]) if "outcome" in fields else DEFAULT_OUTCOME
    except (KeyError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise ModelFileError("The model's metadata is malformed. Download it again.") from error
    is_valid_scale = math.isfinite(normalisation.offset) and 0 < normalisation.scale < math.inf
    if not (is_valid_scale and input_size in INPUT_SIZES and 0 <= threshold <= 1):
        raise ModelFileError(
            "The model's normalisation, input_size or threshold is out of range. Download it again."
        )
    if grouping not in set(LabelGrouping):
        raise ModelFileError(f"This release does not support task {grouping!r}. Upgrade mammofed.")
    target = PredictionTarget(outcome, LabelGrouping(grouping))
    return ModelSpec(
        architecture, normalisation, pipeline_version, input_size, harmonised, target, threshold
    )


def _parse_outcome(fields: dict[str, Any]) -> Outcome:
    return Outcome(
        name=str(fields["name"]),
        title=str(fields["title"]),
        description=str(fields["description"]),
        classes=tuple(map(str, fields["classes"])),
        is_ordered=bool(fields["is_ordered"]),
        positive_classes=tuple(map(str, fields["positive_classes"])),
        positive_name=str(fields["positive_name"]),
        merge_rule=MergeRule(fields["merge_rule"]),
        unit=Unit(fields["unit"]),
    )
