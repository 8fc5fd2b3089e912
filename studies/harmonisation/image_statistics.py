"""Summary statistics over the images that a study includes from one hospital."""

from collections import Counter, defaultdict
from statistics import median, median_grouped
from typing import Any, NamedTuple

from pydantic import BaseModel

from federation.formats.manifest import ManifestRow
from preprocessing.settings import Settings
from studies.catalog.models import format_scanner_name
from studies.core.models import Participation
from studies.curation.selection import Selection
from studies.datasets.models import Dataset
from studies.datasets.planning import compute_patient_splits, compute_split_counts, compute_strata
from training.outcomes import Outcome

# The fraction of the image area above which a burned-in label is large enough to be legible.
BURNED_IN_AREA_THRESHOLD = 0.001
# The sample size for shape and area statistics. Images are ordered by the hash of their
# pixels, so the first images are an unbiased sample.
GEOMETRY_SAMPLE_SIZE = 1000


class ImageAttributes(NamedTuple):
    patient: str
    label: int
    view_position: str
    scanner_make: str
    scanner_model: str


class ImageGeometry(NamedTuple):
    height: int
    width: int
    spacing_mm: list[float] | None
    quality_measures: dict[str, float]


class Prevalence(NamedTuple):
    """The proportion of positive images in a group of images.

    The sample size is `patient_count`, because the labels of one patient's views are correlated.
    """

    image_count: int
    positive_count: int
    patient_count: int

    @property
    def fraction(self) -> float:
        return self.positive_count / self.image_count


class PixelSpacings(NamedTuple):
    """The median pixel spacing in the source images and in the model's input."""

    source_mm: float
    input_mm: float


class ImageStatistics(BaseModel):
    """Image statistics, cached as JSON. If a field changes, empty `HospitalStatisticsCache`."""

    prevalence: Prevalence
    prevalence_by_scanner: dict[str, Prevalence]
    view_fractions: dict[str, float]
    breast_area: float
    input_area: float
    median_shape: tuple[int, int]
    """The rows and columns of the median image."""
    square_fraction: float
    burned_in_fraction: float
    pixel_spacings: PixelSpacings | None
    """`None` if fewer than half of the sampled images have a pixel spacing."""
    test_split_counts: dict[str, Any]
    """The result of `compute_split_counts` for the test split that freezing would produce."""


def compute_image_statistics(
    selection: Selection, participation: Participation, dataset: Dataset
) -> ImageStatistics | None:
    """Return statistics for the hospital of `participation`, or `None` if no image is included.

    `dataset` supplies the seed and the split percentages for `test_split_counts`.
    """
    included_images = selection.get_included_images([participation.hospital_id])
    attribute_rows = included_images.values_list(
        "patient", "label", "view_position", "scanner_make", "scanner_model"
    )
    images = [ImageAttributes(*row) for row in attribute_rows]
    if not images:
        return None
    geometry_rows = included_images.values_list("rows", "columns", "spacing", "measures")
    sample = [ImageGeometry(*row) for row in geometry_rows[:GEOMETRY_SAMPLE_SIZE]]
    view_counts = Counter(image.view_position or "Not stated" for image in images)
    shapes = sorted((geometry.height, geometry.width) for geometry in sample)
    square_count = sum(1 for height, width in shapes if height == width)
    foreign_areas = _get_measure_values(sample, "foreign_area")
    burned_in_count = sum(1 for area in foreign_areas if area > BURNED_IN_AREA_THRESHOLD)
    return ImageStatistics(
        prevalence=_compute_prevalence(images, selection.outcome),
        prevalence_by_scanner=_compute_prevalence_by_scanner(images, selection.outcome),
        view_fractions={name: count / len(images) for name, count in view_counts.most_common()},
        breast_area=_estimate_median(_get_measure_values(sample, "breast_area")),
        input_area=_estimate_median(_get_measure_values(sample, "input_area")),
        median_shape=shapes[len(shapes) // 2],
        square_fraction=square_count / len(sample),
        burned_in_fraction=burned_in_count / len(sample),
        pixel_spacings=_compute_pixel_spacings(sample),
        test_split_counts=_compute_test_split_counts(images, participation, dataset),
    )


def _estimate_median(values: list[float]) -> float:
    """Return the median of `values`, interpolated if they are rounded to 0.1 (not in 0.2.1)."""
    is_rounded = all(value == round(value, 1) for value in values)
    return median_grouped(values, interval=0.1) if is_rounded else median(values)


def _get_measure_values(sample: list[ImageGeometry], measure_name: str) -> list[float]:
    return [geometry.quality_measures.get(measure_name, 0) for geometry in sample]


def _compute_prevalence(images: list[ImageAttributes], outcome: Outcome) -> Prevalence:
    positive_labels = outcome.positive_labels
    return Prevalence(
        image_count=len(images),
        positive_count=sum(1 for image in images if image.label in positive_labels),
        patient_count=len({image.patient for image in images}),
    )


def _compute_prevalence_by_scanner(
    images: list[ImageAttributes], outcome: Outcome
) -> dict[str, Prevalence]:
    """Return the prevalence of each scanner in `images`, in descending order of image count."""
    images_by_scanner = defaultdict(list)
    for image in images:
        images_by_scanner[format_scanner_name(image.scanner_make, image.scanner_model)].append(
            image
        )
    scanners = sorted(images_by_scanner, key=lambda scanner: -len(images_by_scanner[scanner]))
    return {
        scanner: _compute_prevalence(images_by_scanner[scanner], outcome) for scanner in scanners
    }


def _compute_pixel_spacings(sample: list[ImageGeometry]) -> PixelSpacings | None:
    input_size = Settings().size
    source_spacings, input_spacings = [], []
    for geometry in sample:
        breast_length = geometry.quality_measures.get("breast_length")
        if not geometry.spacing_mm or not breast_length:
            continue
        row_spacing = geometry.spacing_mm[0]
        longer_side = max(geometry.height, geometry.width)
        source_spacings.append(row_spacing)
        input_spacings.append(row_spacing * longer_side * breast_length / input_size)
    if 2 * len(source_spacings) < len(sample):
        return None
    return PixelSpacings(median(source_spacings), median(input_spacings))


def _compute_test_split_counts(
    images: list[ImageAttributes], participation: Participation, dataset: Dataset
) -> dict[str, Any]:
    strata = compute_strata((image.patient, image.label) for image in images)
    split_by_patient = compute_patient_splits(participation, strata, dataset)
    test_images = [image for image in images if split_by_patient[image.patient] == "test"]
    return compute_split_counts(
        [ManifestRow("", image.patient, image.label) for image in test_images],
        participation.study.outcome,
    )
