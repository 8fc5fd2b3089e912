"""The text that explains a missing value or interval, on pages and on a model's card."""

from collections.abc import Iterable

from federation.formats.results import EstimateRecord, SuppressionRecord
from training.evaluation.counts import Estimate, MissingReason

# The label in a table's cell, and the sentence under the table.
REASON_TEXTS = {
    MissingReason.UNDEFINED: (
        "undefined",
        "The test images lack a class that the metric needs, or the model gave no probabilities.",
    ),
    MissingReason.SMALL_CLASS: (
        "withheld",
        "The hospital withheld the metric, because it would reveal one patient's prediction.",
    ),
    MissingReason.OVERLAP: (
        "refused",
        "The hospital has already scored this model on nearly the same images.",
    ),
    MissingReason.FEW_PATIENTS: ("few patients", "Too few patients for a reliable interval."),
    MissingReason.RARE_CLASS: (
        "rare class",
        "No interval, because the metric weighs every class and one has too few patients.",
    ),
    MissingReason.BIASED: (
        "biased upward",
        "No interval, because sampling noise only adds to the calibration error.",
    ),
    MissingReason.BASELINE: (
        "baseline",
        "No interval, because the majority baseline is chosen on the test images themselves.",
    ),
    MissingReason.OLD_METHOD: (
        "earlier release",
        "An earlier release scored this, with intervals that were too narrow. Its matrix, F1, "
        "kappa and balanced accuracy use the most probable class and not the threshold.",
    ),
}


def format_estimate_note(estimate: Estimate | EstimateRecord) -> str:
    """Return the interval of `estimate` as text, or the label of its `reason` if it has none."""
    note = f"{estimate.low:.2f} to {estimate.high:.2f}" if estimate.low is not None else ""
    if estimate.reason:
        note = REASON_TEXTS[estimate.reason][0]
    return f"{note}; without {', '.join(estimate.omitted)}" if estimate.omitted else note


def list_reason_notes(estimates: Iterable[Estimate | EstimateRecord | None]) -> list[str]:
    """Return an explanation of each reason that occurs in `estimates`."""
    reasons = {estimate.reason for estimate in estimates if estimate}
    return [
        f"{label.capitalize()}: {sentence[0].lower()}{sentence[1:]}"
        for reason, (label, sentence) in REASON_TEXTS.items()
        if reason in reasons
    ]


def format_suppression(
    hospital_name: str, suppression: SuppressionRecord, image_count: int | None = None
) -> str:
    """Return the page text for `suppression`. `image_count` is the size of the split."""
    if suppression.reason == MissingReason.OVERLAP:
        return (
            f"{hospital_name} refused to score this model: it has already scored the same model on "
            "images or labels that differ from these by fewer patients than its minimum, and the "
            "difference would reveal their predictions. Use the earlier result, wait until more "
            "patients have changed, or train with another seed."
        )
    if suppression.image_count == image_count:
        return (
            f"{hospital_name} withheld its confusion matrix and every metric that would reveal one "
            "patient's prediction, because a class has only one patient. Use a larger test split."
        )
    noun = "image" if suppression.image_count == 1 else "images"
    return (
        f"{hospital_name} left {suppression.image_count:,} {noun} out of its scores, because their "
        "class would reveal one patient's prediction, alone or beside an earlier result."
    )
