"""Report the properties of a hospital's stored images that the preprocessing pipeline corrects."""

from collections.abc import Iterator

from studies.harmonisation.findings import HarmonisationFinding, Severity
from studies.harmonisation.histograms import compute_quantile
from studies.harmonisation.hospital_statistics import HospitalStatistics

IMAGE_FRACTION_THRESHOLD = 0.1
NARROW_RANGE_THRESHOLD = 0.5  # A fraction of the range that the stored bit depth allows.


def check_storage_format(statistics: HospitalStatistics) -> Iterator[HarmonisationFinding]:
    """Check `statistics` for burned-in labels, inverted polarity and a narrow value range."""
    hospital = statistics.hospital
    if statistics.burned_in_fraction > IMAGE_FRACTION_THRESHOLD:
        yield HarmonisationFinding(
            code="labels",
            severity=Severity.HANDLED,
            hospital=hospital,
            title=f"{hospital} has burned-in labels or film borders",
            evidence=f"They show in {statistics.burned_in_fraction:.0%} of its images.",
            advice="The mask drops them.",
        )
    histograms = statistics.histograms
    if not histograms:
        return
    inverted_fraction = histograms.inverted_count / max(histograms.image_count, 1)
    if inverted_fraction > IMAGE_FRACTION_THRESHOLD:
        yield HarmonisationFinding(
            code="polarity",
            severity=Severity.HANDLED,
            hospital=hospital,
            title=f"{hospital} stores its images inverted",
            evidence=f"Air is bright in {inverted_fraction:.0%} of its files.",
            advice="They are inverted back.",
        )
    value_range = compute_quantile(histograms.raw, 0.995) - compute_quantile(histograms.raw, 0.005)
    if value_range < NARROW_RANGE_THRESHOLD:
        yield HarmonisationFinding(
            code="range",
            severity=Severity.HANDLED,
            hospital=hospital,
            title=f"{hospital} stores a narrow range of intensities",
            evidence=f"Its values span {value_range:.0%} of what their bits can hold.",
            advice="A window spreads those of more than 8 bits.",
        )
