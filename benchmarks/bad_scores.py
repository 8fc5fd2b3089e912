"""Metrics that compare a predicted mask with the ground-truth breast, and their Markdown table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import mean

import cv2
import numpy as np

from preprocessing.arrays import Mask

_SKIN_MARGIN_PIXELS = 3  # The margin outside the skin line, in pixels of an image 1024 px long.
_HEADINGS = (
    "Row",
    "Images",
    "Mean Dice",
    "Lowest Dice",
    "Breast cut, mean",
    "Breast cut, worst",
    "Keep any artefact pixel",
    "Of those, not flagged",
    f"Keep one over {_SKIN_MARGIN_PIXELS} px from the skin",
    "Flagged `uncertain_mask`",
    "Wrong polarity",
)


@dataclass(frozen=True)
class MaskScore:
    dice: float
    removed_fraction: float  # The fraction of the ground-truth breast that is outside the mask.
    # Artefact pixels inside the mask and outside the breast; None if no artefact is known.
    retained_pixel_count: int | None
    distant_pixel_count: int  # The retained pixels beyond `_SKIN_MARGIN_PIXELS`.
    uncertain: bool
    has_polarity_error: bool


def score_mask(
    mask: Mask, breast: Mask, artefact: Mask, *, uncertain: bool, has_polarity_error: bool
) -> MaskScore:
    overlap_area, breast_area, mask_area = (
        int(np.count_nonzero(area)) for area in (mask & breast, breast, mask)
    )
    retained = mask & artefact & ~breast
    kernel = cv2.getStructuringElement(
        cv2.MORPH_ELLIPSE, (2 * _SKIN_MARGIN_PIXELS + 1, 2 * _SKIN_MARGIN_PIXELS + 1)
    )
    beyond_margin = cv2.dilate(breast.view(np.uint8), kernel) == 0
    return MaskScore(
        dice=2 * overlap_area / (breast_area + mask_area),
        removed_fraction=1 - overlap_area / breast_area,
        retained_pixel_count=int(np.count_nonzero(retained)) if artefact.any() else None,
        distant_pixel_count=int(np.count_nonzero(retained & beyond_margin)),
        uncertain=uncertain,
        has_polarity_error=has_polarity_error,
    )


def format_markdown_table(rows: Mapping[str, Sequence[MaskScore]]) -> str:
    lines = [_HEADINGS, ("---",) * len(_HEADINGS)]
    lines += [(name, *_format_cells(scores)) for name, scores in rows.items()]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _format_cells(scores: Sequence[MaskScore]) -> list[str]:
    dice_scores, removed_fractions = (
        [score.dice for score in scores],
        [score.removed_fraction for score in scores],
    )
    with_retained_pixels = [score for score in scores if score.retained_pixel_count]
    retention_counts = [
        len(with_retained_pixels),
        sum(not score.uncertain for score in with_retained_pixels),
        sum(score.distant_pixel_count > 0 for score in with_retained_pixels),
    ]
    has_artefacts = any(score.retained_pixel_count is not None for score in scores)
    return [
        str(len(scores)),
        f"{mean(dice_scores):.4f}",
        f"{min(dice_scores):.4f}",
        f"{mean(removed_fractions):.2%}",
        f"{max(removed_fractions):.2%}",
        *(str(count) if has_artefacts else "n/a" for count in retention_counts),
        str(sum(score.uncertain for score in scores)),
        str(sum(score.has_polarity_error for score in scores)),
    ]
