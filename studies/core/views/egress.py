"""Views in which a steward reads the egress log and the image records of a hospital."""

from typing import Any

from django.core.paginator import Paginator
from django.db.models import Count, Max, Sum
from django.http import HttpResponseBase
from django.shortcuts import render

from federation.audit.models import EgressRecord
from federation.egress_descriptions import EGRESS_KIND_LABELS
from federation.hospitals.models import Role
from federation.hospitals.permissions import access_hospital
from federation.web.downloads import stream_csv_response
from federation.web.views import UserRequest
from studies.catalog.models import Image
from studies.catalog.reasons import decode_reasons
from studies.core.models import Study
from training.outcomes import DEFAULT_OUTCOME, OUTCOMES

EGRESS_RECORDS_PER_PAGE = 50
IMAGE_CSV_HEADER = [
    "pseudonym",
    "exam",
    "patient",
    DEFAULT_OUTCOME.name,
    "side",
    "view",
    "scanner_make",
    "scanner_model",
    "rows",
    "columns",
    "spacing",
    "reasons",
    "measures",
    "is_present",
]


def show_egress_log(request: UserRequest, pk: int) -> HttpResponseBase:
    hospital = access_hospital(request.user, pk, role=Role.STEWARD)
    records = hospital.egress_records.all()
    totals = records.order_by("kind").values("kind").annotate(Count("pk"), Sum("size"), Max("at"))
    kind_label = EGRESS_KIND_LABELS.get(request.GET.get("kind", ""))
    if kind_label:
        records = records.filter(kind=request.GET["kind"])
    if "csv" in request.GET:
        header = ["at", "kind", "what", "bytes", "job", "run", "study"]
        return stream_csv_response(
            header,
            records,
            _build_egress_row,
            filename="what-left.csv",
            subject=hospital,
            actor=request.user,
        )
    page = Paginator(records, EGRESS_RECORDS_PER_PAGE).get_page(request.GET.get("page"))
    studies = Study.objects.in_bulk({record.study for record in page} - {None})
    context = {
        "hospital": hospital,
        "totals": [(EGRESS_KIND_LABELS[total["kind"]], total) for total in totals],
        "kind_label": kind_label,
        "page": page,
        "rows": [(record, studies.get(record.study)) for record in page],
        "image_count": hospital.images.count(),
    }
    return render(request, "core/egress_log.html", context)


def download_image_records(request: UserRequest, pk: int) -> HttpResponseBase:
    """Return a CSV file of every field that hospital `pk` has sent for each of its images."""
    hospital = access_hospital(request.user, pk, role=Role.STEWARD)
    other_outcomes = [name for name in OUTCOMES if name != DEFAULT_OUTCOME.name]
    header = list(IMAGE_CSV_HEADER)
    for name in other_outcomes:
        header += [name, f"{name}_reasons"]
    return stream_csv_response(
        header,
        hospital.images.all(),
        lambda image: _build_image_row(image) + _build_label_cells(image, other_outcomes),
        filename="image-records.csv",
        subject=hospital,
        actor=request.user,
    )


def _build_egress_row(record: EgressRecord) -> list[Any]:
    timestamp = record.at.isoformat(timespec="seconds")
    return [
        timestamp,
        record.kind,
        record.description,
        record.size,
        record.job,
        record.run,
        record.study,
    ]


def _build_image_row(image: Image) -> list[Any]:
    """Return the values of `image` in the order of `IMAGE_CSV_HEADER`."""
    has_default_outcome = DEFAULT_OUTCOME.name in image.codes
    reasons = image.get_reasons(DEFAULT_OUTCOME) if has_default_outcome else image.reasons
    return [
        f"image_{image.pseudonym}",
        f"exam_{image.exam}",
        f"patient_{image.patient}",
        image.codes.get(DEFAULT_OUTCOME.name),
        image.laterality,
        image.view_position,
        image.scanner_make,
        image.scanner_model,
        image.rows,
        image.columns,
        image.spacing,
        " ".join(reasons),
        image.measures,
        image.is_present,
    ]


def _build_label_cells(image: Image, outcomes: list[str]) -> list[Any]:
    """Return the code and the reason codes of `image` for each of `outcomes`."""
    cells = []
    for name in outcomes:
        reasons = decode_reasons(image.label_reason_bits.get(name, 0))
        cells += [image.codes.get(name), " ".join(reasons)]
    return cells
