"""Plain aggregation of an engine's model directories, whose weights are safetensors files."""

import filecmp
import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from training.aggregation.base import Update
from training.aggregation.mean import compute_weighted_mean
from training.model_file import ModelFileError, Weights, validate_weights
from training.strategies.base import Strategy

_ADVICE = "Use the strategy engine instead."


def aggregate_directories(
    updates: Sequence[Update],
    previous_directory: Path | None,
    output_directory: Path,
    strategy: Strategy,
    state: Weights,
) -> Weights:
    """Write the next model to `output_directory`, and return the next `state` of `strategy`.

    The path of each update is a directory. Files other than safetensors must be identical in all
    of them. Without `previous_directory` the result is the weighted mean. Error messages name no
    file or tensor, because the engine chose those names.
    """
    first_directory = updates[0].path
    paths = _list_files(first_directory)
    tensor_paths = [path for path in paths if path.suffix == ".safetensors"]
    other_paths = [path for path in paths if path not in tensor_paths]
    if not tensor_paths:
        raise ModelFileError(f"The engine's model has no safetensors file. {_ADVICE}")
    for update in updates:
        _, mismatches, errors = filecmp.cmpfiles(
            first_directory, update.path, other_paths, shallow=False
        )
        if mismatches or errors or _list_files(update.path) != paths:
            raise ModelFileError(
                f"The model from {update.hospital_name} differs in more than its weights. {_ADVICE}"
            )
    shutil.copytree(first_directory, output_directory)
    weights = compute_weighted_mean(_load_updates(updates, tensor_paths))
    if previous_directory:
        load_previous_weights = partial(_load_float_tensors, previous_directory, tensor_paths)
        weights, state = strategy.compute_next_model(weights, load_previous_weights, state)
    for path in tensor_paths:
        with safe_open(first_directory / path, "numpy") as file:
            keys, metadata = file.keys(), file.metadata()
            tensors = {
                key: _cast_tensor(weights[f"{path}:{key}"], file.get_tensor(key).dtype)
                for key in keys
            }
        safetensors.numpy.save_file(tensors, output_directory / path, metadata)
    return state


def _load_updates(
    updates: Sequence[Update], tensor_paths: list[Path]
) -> Iterator[tuple[Weights, int]]:
    reference: Weights = {}
    for update in updates:
        try:
            weights = _load_float_tensors(update.path, tensor_paths)
            reference = reference or weights
            validate_weights(weights, reference)
        except (ModelFileError, SafetensorError, TypeError, KeyError) as error:
            raise ModelFileError(
                f"The weights from {update.hospital_name} were refused: a tensor is corrupt, is "
                "not finite, differs in shape between hospitals, or has a dtype that NumPy lacks."
            ) from error
        yield weights, update.weight


def _list_files(directory: Path) -> list[Path]:
    return sorted(
        (parent / name).relative_to(directory)
        for parent, _, names in directory.walk(on_error=_raise_error)
        for name in names
    )


def _raise_error(error: OSError) -> None:
    raise error


def _load_float_tensors(directory: Path, tensor_paths: list[Path]) -> Weights:
    return {
        f"{path}:{key}": tensor.astype(np.float32)
        for path in tensor_paths
        for key, tensor in safetensors.numpy.load_file(directory / path).items()
    }


def _cast_tensor(tensor: NDArray[np.float32], dtype: Any) -> NDArray[Any]:
    is_float = np.issubdtype(dtype, np.floating)
    return np.asarray(tensor if is_float else tensor.round(), dtype, order="C")
