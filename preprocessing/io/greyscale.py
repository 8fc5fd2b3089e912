"""The greyscale transforms of PS3.3 C.11, computed per possible stored value, not per pixel."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset

from preprocessing.arrays import WHITE, Mask, UInt16Image
from preprocessing.io import tags
from preprocessing.io.source import Pixels, StoredValues, build_damaged_error

Float64Array = NDArray[np.float64]

# The fraction of pixels clipped at each end when there is no window or LUT.
_OUTLIER_FRACTION = 0.001


def build_pixels(dataset: Dataset, stored_values: StoredValues, bit_depth: int) -> Pixels:
    domain = np.arange(2**bit_depth, dtype=np.float64)
    if tags.get_number(dataset, "PixelRepresentation") == 1:
        domain[2 ** (bit_depth - 1) :] -= 2**bit_depth
    padding = _find_padding_values(dataset, domain)
    values = _apply_modality_transform(dataset, domain)
    voi_output = _apply_voi_transform(dataset, values)
    voi_lut = (
        build_default_lut(values, stored_values, padding)
        if voi_output is None
        else _quantise_intensities(voi_output)
    )
    return Pixels(stored_values, voi_lut, padding, is_signed=bool(domain.min() < 0))


def is_transform_decreasing(dataset: Dataset) -> bool:
    """Return whether the modality and VOI transforms of `dataset` are jointly decreasing."""
    modality = _read_first_lut(dataset, "ModalityLUTSequence")
    voi = _read_first_lut(dataset, "VOILUTSequence")
    is_decreasing = (
        modality.is_decreasing if modality else (tags.get_number(dataset, "RescaleSlope") or 1) < 0
    )
    return is_decreasing != bool(voi and voi.is_decreasing)


def compute_luminance(colour: NDArray[Any]) -> NDArray[Any]:
    """Return the luminance of `colour`, which is RGB or greyscale, with or without alpha."""
    if colour.shape[-1] < 3:
        return np.ascontiguousarray(colour[..., 0])
    return cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)


def build_default_lut(
    values: Float64Array, stored_values: StoredValues, padding: Mask
) -> UInt16Image:
    """Return the display LUT for `values`, for an image that has no window or VOI LUT.

    8-bit values use their full range. Higher bit depths are scaled to quantiles of `stored_values`.
    """
    low, high = values.min(), values.max()
    if len(values) > 256:
        counts = cv2.calcHist([stored_values], [0], None, [len(values)], [0, len(values)]).ravel()
        weights = np.where(padding, 0.0, counts.astype(np.float64))
        if weights.any():
            limits = [_OUTLIER_FRACTION, 1 - _OUTLIER_FRACTION]
            low, high = np.quantile(values, limits, weights=weights, method="inverted_cdf")
            if low == high:  # Nearly uniform image: the quantiles would clip all of its content.
                low, high = values[weights > 0].min(), values[weights > 0].max()
    return _quantise_intensities((values - low) / (high - low or 1))


def _quantise_intensities(voi_output: Float64Array) -> UInt16Image:
    return np.rint(np.clip(voi_output, 0, 1) * WHITE).astype(np.uint16)


def _find_padding_values(dataset: Dataset, domain: Float64Array) -> Mask:
    """Return a mask of the values in `domain` that are padding (PS3.3 C.7.5.1.1.2).

    `dataset` specifies one padding value or a range, whose limits may be in either order.
    """
    limits = tags.get_numbers(dataset, "PixelPaddingValue")
    if not limits:
        return np.zeros(len(domain), bool)
    limits += tags.get_numbers(dataset, "PixelPaddingRangeLimit")
    limits = [_correct_signedness(limit, domain) for limit in limits]
    return (domain >= min(limits)) & (domain <= max(limits))


def _correct_signedness(number: float, domain: Float64Array) -> float:
    """Reinterpret the 'US or SS' `number` to match the signedness of `domain`.

    Writers often encode such a value with an incorrect VR.
    """
    if domain.min() < 0:
        return number - 2**16 if number >= 2**15 and number > domain.max() else number
    return number + 2**16 if number < 0 and number + 2**16 <= domain.max() else number


def _apply_modality_transform(dataset: Dataset, domain: Float64Array) -> Float64Array:
    """Apply the modality LUT or the rescale slope and intercept to `domain` (PS3.3 C.11.1)."""
    if lut := _read_first_lut(dataset, "ModalityLUTSequence"):
        return lut.map_values(domain)
    if tags.get_values(dataset, "ModalityLUTSequence"):
        raise build_damaged_error("The modality LUT is incomplete")
    slope = tags.get_number(dataset, "RescaleSlope") or 1
    return domain * slope + (tags.get_number(dataset, "RescaleIntercept") or 0)


def _apply_voi_transform(dataset: Dataset, values: Float64Array) -> Float64Array | None:
    """Apply the first VOI LUT, else the first window, to `values` (PS3.3 C.11.2).

    In the output 0 is black and 1 is white. Return None if `dataset` has neither.
    """
    if lut := _read_first_lut(dataset, "VOILUTSequence"):
        return lut.map_values(values) / lut.max_output
    centre = tags.get_number(dataset, "WindowCenter")
    width = tags.get_number(dataset, "WindowWidth")
    if centre is None or width is None or width <= 0:
        return None
    match tags.get_code(dataset, "VOILUTFunction"):
        case "SIGMOID":  # C.11.2.1.3.1, as a tanh so that it cannot overflow.
            return 0.5 + np.tanh(2 * (values - centre) / width) / 2
        case "LINEAR_EXACT":  # C.11.2.1.3.2
            return (values - centre) / width + 0.5
        case _ if width > 1:  # C.11.2.1.2.1
            return (values - (centre - 0.5)) / (width - 1) + 0.5
        case _:
            return (values > centre - 0.5).astype(np.float64)


@dataclass(frozen=True)
class _Lut:
    """A modality LUT or VOI LUT (PS3.3 C.11.1.1.1, C.11.2.1.1)."""

    entries: Float64Array
    first_input: float  # The input value that maps to the first entry.
    max_output: int  # The maximum entry at the table's bit depth.

    @property
    def is_decreasing(self) -> bool:
        return bool(self.entries[-1] < self.entries[0])

    def map_values(self, values: Float64Array) -> Float64Array:
        first_input = (
            _correct_signedness(self.first_input, values)
            if self.first_input >= 0
            else self.first_input
        )
        index = np.clip(np.rint(values - first_input), 0, len(self.entries) - 1)
        return self.entries[index.astype(np.intp)]


def _read_first_lut(dataset: Dataset, keyword: str) -> _Lut | None:
    """Return the first LUT in the sequence `keyword`, or None if it is absent or incomplete.

    Anonymisers often leave incomplete LUTs.
    """
    table = next(iter(tags.get_values(dataset, keyword)), None)
    if not isinstance(table, Dataset):
        return None
    descriptor = [int(number) for number in tags.get_numbers(table, "LUTDescriptor")]
    if len(descriptor) != 3 or not (lut_data := tags.get_values(table, "LUTData")):
        return None
    entry_count = descriptor[0] % 2**16 or 2**16
    first_input = descriptor[1]
    bit_depth = min(descriptor[2], 16)
    if isinstance(lut_data[0], bytes):
        word_dtype = ">u2" if table.original_encoding[1] is False else "<u2"
        entries = np.frombuffer(lut_data[0], word_dtype, len(lut_data[0]) // 2).astype("<u2")
    else:
        entries = np.array(lut_data).astype("<u2")
    if (
        bit_depth <= 8 and len(entries) == (entry_count + 1) // 2
    ):  # Two 8-bit entries per 16-bit word.
        entries = entries.view(np.uint8)
    # Some writers declare one more entry than the LUT contains.
    if len(entries) < max(1, entry_count - 1):
        return None
    entries = entries[:entry_count]
    max_output = 2 ** max(bit_depth, int(entries.max()).bit_length(), 1) - 1
    return _Lut(entries.astype(np.float64), first_input, max_output)
