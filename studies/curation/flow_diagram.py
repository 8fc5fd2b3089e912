"""Layout of the flow diagram that `curation/flow.svg` draws."""

import textwrap
from dataclasses import dataclass, field
from typing import Any, Literal

from studies.curation.exclusion_reasons import ExclusionStage, get_exclusion_label
from studies.curation.selection import SelectionCounts
from studies.curation.tables import count_stage_exclusions
from training.outcomes import Outcome

# In SVG user units.
LINE_HEIGHT = 17
BASELINE_OFFSET = 13
BOX_PADDING = 10
BOX_GAP = 12
# In characters. Lines of these lengths fit their boxes at the average glyph width.
TOTAL_BOX_LINE_LENGTH = 62
EXCLUSION_BOX_LINE_LENGTH = 56

type LineStyle = Literal["title", "reason", "detail"]


@dataclass(frozen=True)
class TextLine:
    y: int
    text: str
    style: LineStyle
    count: int | None = None
    exclusion_reason: str = ""


@dataclass
class Box:
    """A node of the diagram: an image total if `is_total`, otherwise one exclusion stage."""

    top: int
    is_total: bool
    lines: list[TextLine] = field(default_factory=list)

    @property
    def height(self) -> int:
        return 2 * BOX_PADDING + LINE_HEIGHT * len(self.lines)

    @property
    def middle(self) -> int:
        return self.top + self.height // 2

    @property
    def bottom(self) -> int:
        return self.top + self.height

    def add_line(
        self, text: str, style: LineStyle, count: int | None = None, exclusion_reason: str = ""
    ) -> None:
        y = self.top + BOX_PADDING + LINE_HEIGHT * len(self.lines) + BASELINE_OFFSET
        self.lines.append(TextLine(y, text, style, count, exclusion_reason))

    def add_hospital_lines(self, hospital_names: list[str], image_counts: list[int]) -> None:
        """Add wrapped lines that list each hospital with a non-zero count in `image_counts`."""
        entries = (
            f"{name}: {count:,}".replace(" ", "\N{NO-BREAK SPACE}")
            for name, count in zip(hospital_names, image_counts, strict=True)
            if count
        )
        line_length = TOTAL_BOX_LINE_LENGTH if self.is_total else EXCLUSION_BOX_LINE_LENGTH
        for text in textwrap.wrap("; ".join(entries), line_length, break_on_hyphens=False):
            self.add_line(text, "detail")


def build_flow_diagram(hospital_counts: list[SelectionCounts], outcome: Outcome) -> dict[str, Any]:
    hospital_names = [counts.hospital.name for counts in hospital_counts]
    image_counts = [counts.image_count for counts in hospital_counts]
    boxes = [_build_total_box(1, "All images", hospital_names, image_counts)]
    for stage in ExclusionStage:
        counts_by_reason = count_stage_exclusions(hospital_counts, stage)
        if counts_by_reason:
            top = boxes[-1].bottom + BOX_GAP
            boxes.append(
                _build_exclusion_box(top, stage, hospital_names, counts_by_reason, outcome)
            )
    included_counts = [counts.included_count for counts in hospital_counts]
    top = boxes[-1].bottom + 2 * BOX_GAP
    boxes.append(_build_total_box(top, "Included", hospital_names, included_counts))
    return {"boxes": boxes, "first": boxes[0], "last": boxes[-1], "height": boxes[-1].bottom + 1}


def _build_total_box(
    top: int, title: str, hospital_names: list[str], image_counts: list[int]
) -> Box:
    box = Box(top, is_total=True)
    box.add_line(title, "title", sum(image_counts))
    box.add_hospital_lines(hospital_names, image_counts)
    return box


def _build_exclusion_box(
    top: int,
    title: str,
    hospital_names: list[str],
    counts_by_reason: dict[str, list[int]],
    outcome: Outcome,
) -> Box:
    box = Box(top, is_total=False)
    excluded_count = sum(sum(image_counts) for image_counts in counts_by_reason.values())
    box.add_line(title, "title", excluded_count)
    for reason, image_counts in counts_by_reason.items():
        box.add_line(get_exclusion_label(reason, outcome), "reason", sum(image_counts), reason)
        box.add_hospital_lines(hospital_names, image_counts)
    return box
