"""Compare each hospital's image statistics with the reference (most typical) hospital's."""

import math
from collections.abc import Iterator

from django.utils.text import capfirst

from studies.harmonisation.findings import HarmonisationFinding, Severity
from studies.harmonisation.histograms import (
    compute_histogram_distance,
    compute_pairwise_distances,
    compute_quantile,
)
from studies.harmonisation.hospital_statistics import HospitalStatistics
from training.config import NormalisationMethod

# A difference is reported when it reaches its threshold.
HISTOGRAM_DISTANCE_THRESHOLD = 0.35  # A fraction of the pixels.
FRACTION_DIFFERENCE_THRESHOLD = 0.2  # A fraction of the images, or of the image area.
SCALE_RATIO_THRESHOLD = 1.5

STRETCHED_SQUARE_FRACTION = 0.8
STRETCHED_BREAST_AREA = 0.55


def check_hospital_differences(
    hospital_statistics: list[HospitalStatistics], normalisation: str
) -> Iterator[HarmonisationFinding]:
    if not hospital_statistics:
        return
    reference = _select_reference_hospital(hospital_statistics)
    for statistics in hospital_statistics:
        yield from _check_aspect_ratio(statistics)
        if statistics is reference:
            continue
        yield from _check_intensities(statistics, reference, normalisation)
        yield from _check_resolution(statistics, reference)
        yield from _check_pixel_spacing(statistics, reference)
        yield from _check_breast_area(statistics, reference)
        yield from _check_view_distribution(statistics, reference)
        yield from _check_class_distribution(statistics, reference)


def _select_reference_hospital(hospital_statistics: list[HospitalStatistics]) -> HospitalStatistics:
    """Return the entry of `hospital_statistics` with the minimum weighted histogram distance.

    Distances to the other hospitals are weighted by image count. The hospital with the most images
    is selected on a tie, or if no hospital has histograms.
    """
    hospitals, preprocessed_histograms, image_counts = [], [], []
    for statistics in hospital_statistics:
        if histograms := statistics.histograms:
            hospitals.append(statistics.hospital)
            preprocessed_histograms.append(histograms.preprocessed)
            image_counts.append(statistics.image_count)
    distances = (compute_pairwise_distances(preprocessed_histograms) @ image_counts).round()
    distance_by_hospital = dict(zip(hospitals, distances.tolist(), strict=True))
    return min(
        hospital_statistics,
        key=lambda statistics: (
            distance_by_hospital.get(statistics.hospital, math.inf),
            -statistics.image_count,
        ),
    )


def _check_intensities(
    statistics: HospitalStatistics, reference: HospitalStatistics, normalisation: str
) -> Iterator[HarmonisationFinding]:
    histograms, reference_histograms = statistics.histograms, reference.histograms
    if not histograms or not reference_histograms:
        return
    distance = compute_histogram_distance(
        histograms.preprocessed, reference_histograms.preprocessed
    )
    if distance < HISTOGRAM_DISTANCE_THRESHOLD:
        return
    standardised_distance = compute_histogram_distance(
        histograms.standardised, reference_histograms.standardised
    )
    median = compute_quantile(histograms.preprocessed, 0.5)
    reference_median = compute_quantile(reference_histograms.preprocessed, 0.5)
    if standardised_distance >= HISTOGRAM_DISTANCE_THRESHOLD:
        severity = Severity.ACTION_REQUIRED
        advice = "No normalisation closes this gap. Ask how its images were made and exported."
    elif normalisation == NormalisationMethod.PER_IMAGE:
        severity = Severity.HANDLED
        advice = f"Normalising each image leaves a gap of {standardised_distance:.0%}."
    else:
        severity = Severity.ACTION_REQUIRED
        advice = (
            "Normalise by each image's median and spread, "
            f"which leaves {standardised_distance:.0%}."
        )
    yield HarmonisationFinding(
        code="intensities",
        severity=severity,
        hospital=statistics.hospital,
        title=f"The intensities of {statistics.hospital} stand apart from those of "
        f"{reference.hospital}",
        evidence=f"After cleaning, its median tissue is {median:.0%} of white, against "
        f"{reference_median:.0%}, and the two histograms differ in {distance:.0%} of their pixels.",
        advice=advice,
    )


def _check_resolution(
    statistics: HospitalStatistics, reference: HospitalStatistics
) -> Iterator[HarmonisationFinding]:
    length, reference_length = max(statistics.median_shape), max(reference.median_shape)
    if not _is_scale_different(length, reference_length):
        return
    direction = "higher" if length > reference_length else "lower"
    yield HarmonisationFinding(
        code="resolution",
        severity=Severity.NOTE,
        hospital=statistics.hospital,
        title=f"{statistics.hospital} has a {direction} resolution than {reference.hospital}",
        evidence=f"Its images are {length:,} pixels long, against {reference_length:,}.",
        advice=f"Keep the model's input at {min(length, reference_length):,} pixels or fewer. "
        "Above that, sharpness tells the model which hospital an image is from.",
    )


def _check_pixel_spacing(
    statistics: HospitalStatistics, reference: HospitalStatistics
) -> Iterator[HarmonisationFinding]:
    if not statistics.pixel_spacings or not reference.pixel_spacings:
        return
    spacing_mm = statistics.pixel_spacings.input_mm
    reference_spacing_mm = reference.pixel_spacings.input_mm
    if not _is_scale_different(spacing_mm, reference_spacing_mm):
        return
    yield HarmonisationFinding(
        code="spacing",
        severity=Severity.NOTE,
        hospital=statistics.hospital,
        title=f"{statistics.hospital} shows the breast at another scale than {reference.hospital}",
        evidence=f"A pixel of the model's input spans {spacing_mm:.2f} mm, against "
        f"{reference_spacing_mm:.2f} mm.",
        advice="Check its previews for magnified or partial views, and its files' pixel spacing.",
    )


def _is_scale_different(first: float, second: float) -> bool:
    return max(first, second) >= SCALE_RATIO_THRESHOLD * min(first, second)


def _check_breast_area(
    statistics: HospitalStatistics, reference: HospitalStatistics
) -> Iterator[HarmonisationFinding]:
    if abs(statistics.breast_area - reference.breast_area) < FRACTION_DIFFERENCE_THRESHOLD:
        return
    if abs(statistics.input_area - reference.input_area) >= FRACTION_DIFFERENCE_THRESHOLD:
        severity = Severity.NOTE
        advice = "The outline alone tells the hospitals apart, so read each one's own scores."
    else:
        severity = Severity.HANDLED
        advice = "Cropping to the breast evens this out."
    direction = "more" if statistics.breast_area > reference.breast_area else "less"
    yield HarmonisationFinding(
        code="breast_area",
        severity=severity,
        hospital=statistics.hospital,
        title=f"The breast fills {direction} of the frame at {statistics.hospital} than at "
        f"{reference.hospital}",
        evidence=f"It covers {statistics.breast_area:.0%} of the image, against "
        f"{reference.breast_area:.0%}; after cropping, {statistics.input_area:.0%} against "
        f"{reference.input_area:.0%}.",
        advice=advice,
    )


def _check_view_distribution(
    statistics: HospitalStatistics, reference: HospitalStatistics
) -> Iterator[HarmonisationFinding]:
    fractions, reference_fractions = statistics.view_fractions, reference.view_fractions
    differences = {
        view_position: fraction - reference_fractions.get(view_position, 0)
        for view_position, fraction in fractions.items()
    }
    view_position = max(differences, key=lambda view_position: differences[view_position])
    if differences[view_position] < FRACTION_DIFFERENCE_THRESHOLD:
        return
    yield HarmonisationFinding(
        code="views",
        severity=Severity.NOTE,
        hospital=statistics.hospital,
        title=f"{statistics.hospital} has another mix of views than {reference.hospital}",
        evidence=f"{view_position}: {fractions[view_position]:.0%} of its images, against "
        f"{reference_fractions.get(view_position, 0):.0%}.",
        advice="The study's minimum standard can ask for one view, or for stated views.",
    )


def _check_class_distribution(
    statistics: HospitalStatistics, reference: HospitalStatistics
) -> Iterator[HarmonisationFinding]:
    fractions, reference_fractions = statistics.class_fractions, reference.class_fractions
    differences = {name: abs(fractions[name] - reference_fractions[name]) for name in fractions}
    class_name = max(differences, key=lambda name: differences[name])
    if differences[class_name] < FRACTION_DIFFERENCE_THRESHOLD:
        return
    outcome = statistics.outcome
    yield HarmonisationFinding(
        code="classes",
        severity=Severity.NOTE,
        hospital=statistics.hospital,
        title=f"{statistics.hospital} has another mix of {outcome.title} than {reference.hospital}",
        evidence=f"{capfirst(outcome.title)} {class_name}: {fractions[class_name]:.0%} of its "
        f"images, against {reference_fractions[class_name]:.0%}.",
        advice="Its patients or its radiologists' habits differ. Read each hospital's own scores, "
        f"and consider the task of {outcome.positive_name} against not.",
    )


def _check_aspect_ratio(statistics: HospitalStatistics) -> Iterator[HarmonisationFinding]:
    """Detect from `statistics` images that were cropped and resized to a square before indexing.

    Detectors are not square, and a breast's bounding box is taller than it is wide.
    """
    if (
        statistics.square_fraction > STRETCHED_SQUARE_FRACTION
        and statistics.breast_area > STRETCHED_BREAST_AREA
        and not statistics.pixel_spacings
    ):
        yield HarmonisationFinding(
            code="stretched",
            severity=Severity.ACTION_REQUIRED,
            hospital=statistics.hospital,
            title=f"The images of {statistics.hospital} seem cropped and stretched already",
            evidence=f"They are square, the breast covers {statistics.breast_area:.0%} of them, "
            "and they state no spacing, so their true proportions cannot be restored.",
            advice="Ask the hospital for its DICOM files.",
        )
