"""Tables of a selection's counts, by exclusion reason and by label."""

from typing import Any

from studies.curation.exclusion_reasons import LABELS_BY_STAGE, ExclusionStage, get_exclusion_label
from studies.curation.selection import SelectionCounts
from training.outcomes import Outcome


def count_stage_exclusions(
    hospital_counts: list[SelectionCounts], stage: ExclusionStage
) -> dict[str, list[int]]:
    """Map each exclusion reason of `stage` that occurs to its image count at each hospital."""
    counts_by_reason = {}
    for reason in LABELS_BY_STAGE[stage]:
        image_counts = [counts.excluded_counts[reason] for counts in hospital_counts]
        if any(image_counts):
            counts_by_reason[reason] = image_counts
    return counts_by_reason


def count_included_by_label(hospital_counts: list[SelectionCounts], outcome: Outcome) -> list[int]:
    """Return the included image count of each label, summed over `hospital_counts`."""
    return [
        sum(counts.included_by_label[label] for counts in hospital_counts)
        for label in outcome.labels
    ]


def build_flow_table(hospital_counts: list[SelectionCounts], outcome: Outcome) -> list[list[Any]]:
    """Return the table of `hospital_counts`: header, total, exclusion reasons and included row."""
    rows: list[list[Any]] = [
        ["Stage", "Reason", *(counts.hospital.name for counts in hospital_counts), "All"]
    ]

    def append_row(title: str, reason_label: str, image_counts: list[int]) -> None:
        rows.append([title, reason_label, *image_counts, sum(image_counts)])

    append_row("All images", "", [counts.image_count for counts in hospital_counts])
    for stage in ExclusionStage:
        for reason, image_counts in count_stage_exclusions(hospital_counts, stage).items():
            append_row(stage.value, get_exclusion_label(reason, outcome), image_counts)
    append_row("Included", "", [counts.included_count for counts in hospital_counts])
    return rows


def build_label_table(hospital_counts: list[SelectionCounts], outcome: Outcome) -> list[list[Any]]:
    """Return the included counts of `hospital_counts` by label: header, hospitals and totals."""
    rows: list[list[Any]] = [
        ["Hospital", *(outcome.format_code(label) for label in outcome.labels), "All"]
    ]
    for counts in hospital_counts:
        label_counts = [counts.included_by_label[label] for label in outcome.labels]
        rows.append([counts.hospital.name, *label_counts, counts.included_count])
    totals = []
    if hospital_counts:
        included_count = sum(counts.included_count for counts in hospital_counts)
        totals = [*count_included_by_label(hospital_counts, outcome), included_count]
    rows.append(["All", *totals])
    return rows
