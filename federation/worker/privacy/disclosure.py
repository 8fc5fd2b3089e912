"""The contents of an index result. This module selects every image attribute that is sent."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from federation.protocol import (
    MAX_SCANNER_NAME,
    ImageLabel,
    ImageRecord,
    IndexCounts,
    IntensityHistograms,
    LabelCounts,
)
from federation.worker.store.database import FileRecord, PreprocessingMetadata
from federation.worker.store.histograms import aggregate_histograms
from preprocessing.labels import Label, MatchResult
from preprocessing.reasons import NOTES, Reason
from training.outcomes import DEFAULT_OUTCOME

UNMASKED_REASONS = {Reason.NOT_A_MAMMOGRAM, Reason.UNCERTAIN_MASK}
# The harmonisation report compares these measures' medians, for differences of at least 0.2.
GEOMETRY_MEASURES = ("breast_area", "breast_length", "input_area")
GEOMETRY_DECIMALS = 1
# The harmonisation report tests only whether `foreign_area` exceeds the threshold.
FOREIGN_AREA_THRESHOLD = 0.001
FOREIGN_AREA_PRESENT = 0.01


@dataclass(frozen=True)
class IndexedImage:
    """An image's local attributes, including the identifying attributes that are never sent."""

    file: FileRecord
    metadata: PreprocessingMetadata
    label: Label
    pseudonym: str
    patient_pseudonym: str
    exam_pseudonym: str
    reasons: list[Reason]  # The reason codes that apply to every outcome.
    label_by_outcome: dict[str, ImageLabel]

    @property
    def is_cleaned(self) -> bool:
        """Whether the image is a confidently masked mammogram. Other images count as originals."""
        return self.metadata.has_image and UNMASKED_REASONS.isdisjoint(self.reasons)


def list_counted_outcomes(accepted_outcomes: Sequence[str]) -> list[str]:
    """Return `accepted_outcomes` and the default outcome, whose counts need no acceptance."""
    return list(dict.fromkeys([DEFAULT_OUTCOME.name, *accepted_outcomes]))


def compute_counts(
    images: list[IndexedImage], matching: MatchResult, accepted_outcomes: Sequence[str]
) -> IndexCounts:
    readable_images = [image for image in images if not image.metadata.unreadable]
    return IndexCounts.model_validate(
        {
            "image_count": len(readable_images),
            "patient_count": len({image.patient_pseudonym for image in readable_images}),
            "labels": {
                outcome: _count_labels(readable_images, outcome)
                for outcome in list_counted_outcomes(accepted_outcomes)
            },
            "reasons": Counter(reason for image in readable_images for reason in image.reasons),
            "unreadable": Counter(
                image.metadata.unreadable for image in images if image.metadata.unreadable
            ),
            "unmatched_row_count": len(matching.unmatched_rows),
            "patient_problem": matching.patient_problem,
        }
    )


def _count_labels(images: list[IndexedImage], outcome: str) -> LabelCounts:
    labels = [image.label_by_outcome[outcome] for image in images]
    return LabelCounts(
        codes=Counter("none" if label.code is None else str(label.code) for label in labels),
        reasons=Counter(reason for label in labels for reason in label.reasons),
    )


def compute_intensity_histograms(
    images: list[IndexedImage], min_patients: int
) -> IntensityHistograms | None:
    """Return the pooled histograms of `images`, or `None` for fewer than `min_patients` patients.

    Images with implants or quality issues are omitted, as they distort comparisons of hospitals.
    """
    included_images = [
        image for image in images if image.is_cleaned and NOTES.issuperset(image.reasons)
    ]
    patient_count = len({image.patient_pseudonym for image in included_images})
    if patient_count < max(min_patients, 1):
        return None
    return aggregate_histograms([image.metadata for image in included_images])


def build_image_record(image: IndexedImage, accepted_outcomes: Sequence[str]) -> ImageRecord:
    header, label = image.metadata.header, image.label
    scanner_make, scanner_model = get_scanner_names(image)
    return ImageRecord.model_validate(
        {
            "pseudonym": image.pseudonym,
            "exam": image.exam_pseudonym,
            "has_exam_id": label.has_exam_id,
            "patient": image.patient_pseudonym,
            "labels": {outcome: image.label_by_outcome[outcome] for outcome in accepted_outcomes},
            "laterality": label.laterality,
            "view_position": get_view_position(image),
            "scanner_make": scanner_make,
            "scanner_model": scanner_model,
            "rows": header.rows,
            "columns": header.columns,
            "spacing": header.spacing,
            "reasons": image.reasons,
            "measures": coarsen_measures(image.metadata.measures),
        }
    )


def coarsen_measures(measures: dict[str, float]) -> dict[str, float]:
    """Return the `measures` that the hub uses, quantised so that they cannot identify an image."""
    coarse_measures = {
        name: round(measures[name], GEOMETRY_DECIMALS)
        for name in GEOMETRY_MEASURES
        if name in measures
    }
    if "foreign_area" in measures:
        is_present = measures["foreign_area"] > FOREIGN_AREA_THRESHOLD
        coarse_measures["foreign_area"] = FOREIGN_AREA_PRESENT if is_present else 0.0
    return coarse_measures


def get_view_position(image: IndexedImage) -> str:
    label = image.label
    return label.view_position if label.view_position in ("CC", "MLO", "") else "other"


def get_scanner_names(image: IndexedImage) -> tuple[str, str]:
    """Return the sanitised manufacturer and model name of the scanner of `image`."""
    header = image.metadata.header
    return _sanitise_scanner_name(header.manufacturer), _sanitise_scanner_name(header.model)


def _sanitise_scanner_name(name: str) -> str:
    return "".join(filter(str.isprintable, name))[:MAX_SCANNER_NAME]
