"""Read the mammographic view position and its modifiers from a DICOM header."""

import re

from pydicom import Dataset

from preprocessing.io import tags

# PS3.16 CID 4014, by SNOMED CT code and by the older SNOMED RT one.
_CODES_BY_VIEW = {
    "CC": ("399162004", "R-10242"),
    "MLO": ("399368009", "R-10226"),
    "ML": ("399260004", "R-10224"),
    "LM": ("399352003", "R-10228"),
    "LMO": ("399099002", "R-10230"),
    "FB": ("399196006", "R-10244"),
    "SIO": ("399188001", "R-102D0"),
    "ISO": ("441555000", "R-40AAA"),
    "XCC": ("399265009", "R-102CF"),
    "XCCL": ("399192008", "R-1024A", "Y-X1770"),
    "XCCM": ("399101009", "R-1024B", "Y-X1771"),
}
# Cleavage, axillary tail and tangent are modifiers in DICOM, but vendors write them as views.
_VIEW_NAMES = (*_CODES_BY_VIEW, "CV", "AT", "TAN")
_POSITION = re.compile(rf"[LR]??({'|'.join(_VIEW_NAMES)})(ID)?")  # ID: implant displaced.


def get_view_position(dataset: Dataset) -> str:
    """Return the view position in `dataset`: View Code Sequence, else View Position, else "".

    The result is never free text.
    """
    code_values = tags.get_code_values(tags.get_values(dataset, "ViewCodeSequence"))
    for view, codes in _CODES_BY_VIEW.items():
        if code_values.intersection(codes):
            return view
    match = _match_view_position(dataset)
    return match[1] if match else ""


def has_implant_displaced_suffix(dataset: Dataset) -> bool:
    match = _match_view_position(dataset)
    return bool(match and match[2])


def _match_view_position(dataset: Dataset) -> re.Match[str] | None:
    return _POSITION.fullmatch(re.sub(r"[ _-]", "", tags.get_code(dataset, "ViewPosition")))


def get_view_modifiers(dataset: Dataset) -> set[str]:
    """Return the view modifier codes of `dataset`: view-item and top-level (non-standard)."""
    parents = [dataset, *tags.get_values(dataset, "ViewCodeSequence")]
    return tags.get_code_values(
        [item for parent in parents for item in tags.get_values(parent, "ViewModifierCodeSequence")]
    )
