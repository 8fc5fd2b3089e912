"""Plain aggregation: each hospital uploads a model file, which the hub can read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from training.aggregation.base import Aggregator, Update
from training.aggregation.mean import compute_weighted_mean
from training.config import ModelSpec
from training.model_file import (
    ModelFile,
    ModelFileError,
    Shapes,
    Weights,
    serialise_checkpoint,
    validate_shapes,
    validate_tensor,
)


class PlainAggregator(Aggregator):
    name = "plain"

    def encode_update(self, weights: Weights, spec: ModelSpec) -> bytes:
        return serialise_checkpoint(weights, spec)

    def aggregate_updates(self, updates: Sequence[Update], shapes: Shapes) -> Weights:
        """Average `updates` one tensor at a time, so that only the mean is fully in memory."""
        model_files = []
        for update in updates:
            with attribute_errors(update.hospital_name):
                model_file = ModelFile(update.path)
                validate_shapes(model_file.shapes, shapes)
            model_files.append(model_file)
        mean_weights: Weights = {}
        for name in shapes:
            mean_weights |= compute_weighted_mean(_read_tensors(name, updates, model_files))
        return mean_weights


def _read_tensors(
    name: str, updates: Sequence[Update], model_files: Sequence[ModelFile]
) -> Iterator[tuple[Weights, int]]:
    for update, model_file in zip(updates, model_files, strict=True):
        with attribute_errors(update.hospital_name):
            tensor = model_file[name]
            validate_tensor(name, tensor)
        yield {name: tensor}, update.weight


@contextmanager
def attribute_errors(hospital_name: str) -> Iterator[None]:
    """Convert a `ModelFileError` to a `ValueError` that names the sender, `hospital_name`."""
    try:
        yield
    except ModelFileError as error:
        reason = str(error).removesuffix(" Download it again.")
        raise ValueError(f"The weights from {hospital_name} were refused. {reason}") from error
