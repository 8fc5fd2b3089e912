"""Select a network's initial weights from the files that the hospitals have uploaded."""

from collections.abc import Mapping
from pathlib import Path

from training.aggregation.plain import attribute_errors
from training.model_file import ModelFile, ModelFileError, Weights, validate_shapes, validate_tensor


def load_initial_weights(path_by_hospital: Mapping[str, Path]) -> Weights:
    """Return the weights of the first name in `path_by_hospital`, after validating all shapes."""
    model_files = {}
    for name, path in path_by_hospital.items():
        with attribute_errors(name):
            model_files[name] = ModelFile(path)
    if not model_files:
        return {}
    first_name = min(model_files)
    for name, model_file in model_files.items():
        try:
            validate_shapes(model_file.shapes, model_files[first_name].shapes)
        except ModelFileError as error:
            raise ValueError(
                f"The initial weights from {name} differ from those from {first_name}. {error} "
                "Check that both hospitals run the same release."
            ) from error
    with attribute_errors(first_name):
        weights = dict(model_files[first_name])
        for name, tensor in weights.items():
            validate_tensor(name, tensor)
    return weights
