"""The interface through which training reads images, one batch at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

MAX_PIXEL_VALUE = 65535


class Dataset(Protocol):
    def __len__(self) -> int: ...

    def load_batch(self, indices: Sequence[int]) -> NDArray[Any]:
        """Return the pixels at `indices` as `[n, size, size]`, or their features as `[n, width]`.

        Pixels outside the breast are 0.
        """


class LabelledDataset(Dataset, Protocol):
    @property
    def labels(self) -> Sequence[int]:
        """The label of each image, as `Outcome` defines labels."""


@dataclass(frozen=True, eq=False)
class InMemoryDataset:
    pixels: NDArray[np.uint16]
    labels: Sequence[int]

    def __post_init__(self) -> None:
        if len(self.pixels) != len(self.labels):
            raise ValueError(
                f"pixels has {len(self.pixels)} images and labels has {len(self.labels)} entries; "
                "expected one label per image."
            )

    def __len__(self) -> int:
        return len(self.pixels)

    def load_batch(self, indices: Sequence[int]) -> NDArray[np.uint16]:
        return self.pixels[list(indices)]
