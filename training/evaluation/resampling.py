"""The bootstrap's draws. They depend on the patients and labels only, so models share them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

# In a smaller class, whole patients would be distinguishable by their image counts per class.
MIN_LINKED_PATIENTS = 20
_MAX_BATCH_CELLS = 200_000  # Bounds the memory for a large test split.


def draw_multiplicities(
    patient_indices: NDArray[Any], class_indices: NDArray[Any], seed: int, sample_count: int
) -> Iterator[NDArray[Any]]:
    """Yield each image's draw count, in batches of shape `[samples, images]`.

    Patients are drawn with replacement. In a class with fewer than `MIN_LINKED_PATIENTS` patients,
    a drawn patient is instead copies of one random image of the class. The samples then do not show
    which predictions belong to one patient, and assume that those are fully correlated.
    """
    generator = np.random.default_rng(seed)
    patient_count = int(patient_indices.max()) + 1
    small_classes = []
    for class_index in np.unique(class_indices):
        image_indices = np.flatnonzero(class_indices == class_index)
        patient_sizes = np.unique_counts(patient_indices[image_indices]).counts
        if len(patient_sizes) < MIN_LINKED_PATIENTS:
            small_classes.append((image_indices, patient_sizes))
    max_batch_size = max(_MAX_BATCH_CELLS // len(patient_indices), 1)
    for start in range(0, sample_count, max_batch_size):
        batch_size = min(max_batch_size, sample_count - start)
        drawn_patients = generator.integers(patient_count, size=(batch_size, patient_count))
        multiplicities = count_by_row(drawn_patients, 1, patient_count)[:, patient_indices]
        for image_indices, patient_sizes in small_classes:
            # The class's patient count varies between samples, as in a bootstrap by patient.
            draw_counts = generator.binomial(
                patient_count, len(patient_sizes) / patient_count, (batch_size, 1)
            ).clip(min=1)
            shape = batch_size, int(draw_counts.max())
            sizes = generator.choice(patient_sizes, shape) * (np.arange(shape[1]) < draw_counts)
            drawn_images = generator.integers(len(image_indices), size=shape)
            multiplicities[:, image_indices] = count_by_row(drawn_images, sizes, len(image_indices))
        yield multiplicities


def count_by_row(
    bin_indices: NDArray[Any], weights: NDArray[Any] | int, bin_count: int
) -> NDArray[Any]:
    """Return `np.bincount` by row. `bin_indices` and `weights` broadcast to `[rows, values]`."""
    bin_indices, weights = np.broadcast_arrays(bin_indices, weights)
    row_count = len(bin_indices)
    flat_indices = bin_indices + bin_count * np.arange(row_count)[:, None]
    counts = np.bincount(flat_indices.ravel(), weights.ravel(), row_count * bin_count)
    return counts.reshape(row_count, bin_count).astype(int)
