"""Resolve each image's patient id, and validate the ids for splitting by patient."""

import re
from collections import defaultdict
from collections.abc import Sequence

from preprocessing.labels.options import TableOptions
from preprocessing.labels.paths import strip_extension
from preprocessing.labels.records import ImageKey, Label
from preprocessing.reasons import PatientIdProblem

_PLACEHOLDER_ID = re.compile(
    r"removed|redacted|unknown|anon(ymous|ymi[sz]ed)?|x+|\*+", re.IGNORECASE
)
_VIEWS_PER_EXAM = 4


def extract_patient_id(path: str, options: TableOptions) -> str:
    """Return the id in `path` that `options.patient_from` and `.patient_pattern` select."""
    directory, _, name = path.replace("\\", "/").rpartition("/")
    if options.patient_from == "name":
        text, default_pattern = strip_extension(name), r"^[^_ ]+"
    else:
        text, default_pattern = directory, r"^[^/]+"
    match = re.search(options.patient_pattern or default_pattern, text)
    if not match:
        return ""
    if match.re.groups:
        return match[1] or ""
    return match[0]


def resolve_patient_ids(
    images: Sequence[ImageKey], table_ids: Sequence[str], options: TableOptions
) -> list[str]:
    """Return the patient id of each of `images`, given its possibly empty id in `table_ids`.

    Ids that differ only in case are replaced with their first spelling.
    """
    if options.patient_from == "table":
        patient_ids = _merge_patient_ids([image.patient_id for image in images], table_ids)
    elif options.patient_from == "file":
        patient_ids = [image.patient_id for image in images]
    else:
        patient_ids = [extract_patient_id(image.path, options) for image in images]
    first_spellings: dict[str, str] = {}
    return [first_spellings.setdefault(patient.casefold(), patient) for patient in patient_ids]


def _merge_patient_ids(file_ids: Sequence[str], table_ids: Sequence[str]) -> list[str]:
    """Return each of `table_ids`, falling back to the corresponding entry of `file_ids`."""
    # A patient whose id is blank in some rows must not get two ids. So a file id that is paired
    # with exactly one table id is replaced with that table id everywhere.
    table_ids_by_file_id = defaultdict(set)
    for file_id, table_id in zip(file_ids, table_ids, strict=True):
        if file_id and table_id:
            table_ids_by_file_id[file_id].add(table_id)
    replacements = {
        file_id: paired_ids.pop()
        for file_id, paired_ids in table_ids_by_file_id.items()
        if len(paired_ids) == 1
    }
    return [
        table_id or replacements.get(file_id, file_id)
        for file_id, table_id in zip(file_ids, table_ids, strict=True)
    ]


def find_patient_id_problem(labels: Sequence[Label]) -> PatientIdProblem | None:
    """Return why the patient ids of `labels` cannot ensure a patient-level split, or None."""
    # An unlabelled image is in no split, so its id is irrelevant.
    relevant_labels = [label for label in labels if label.values] or labels
    patient_ids = {label.patient for label in relevant_labels}
    has_placeholder = any(map(_PLACEHOLDER_ID.fullmatch, patient_ids))
    if "" in patient_ids or (has_placeholder and len(patient_ids) > 1):
        return PatientIdProblem.MISSING
    if len(patient_ids) == 1 and (has_placeholder or len(relevant_labels) > _VIEWS_PER_EXAM):
        return PatientIdProblem.CONSTANT
    image_count = len([label for label in labels if label.patient in patient_ids])
    has_repeated_id = image_count > len(patient_ids)
    view_positions = {label.view_position for label in relevant_labels} - {""}
    if not has_repeated_id and len(view_positions) > 1:
        return PatientIdProblem.NEVER_REPEATS
    return None
