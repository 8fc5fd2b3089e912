"""Image metadata read from a file's header."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Header:
    """Header fields of an image file; an unknown field is empty.

    Formats other than DICOM provide only `rows` and `columns`. The field names are stored as JSON
    keys in a worker's `store.sqlite3`.
    """

    patient_id: str = ""
    study_uid: str = ""
    accession: str = ""
    study_date: str = ""  # YYYYMMDD
    sop_uid: str = ""
    side: str = ""  # L or R
    view: str = ""  # CC, MLO, or another short code such as ML or XCCL
    manufacturer: str = ""
    model: str = ""
    rows: int = 0
    columns: int = 0
    spacing: tuple[float, float] | None = None  # In mm, between rows and then between columns.
    aspect_ratio: tuple[float, float] | None = None  # A pixel's height and width, in any unit.

    @property
    def pixel_shape(self) -> tuple[float, float] | None:
        """Return a pixel's height and width from `spacing` or `aspect_ratio`, else None."""
        return self.spacing or self.aspect_ratio
