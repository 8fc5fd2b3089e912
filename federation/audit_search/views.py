import json
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpResponseBase
from django.shortcuts import render

from federation.audit.models import AuditRecord
from federation.audit_search.filters import AuditFilter
from federation.audit_search.permissions import get_visible_records
from federation.web.downloads import stream_csv_response
from federation.web.views import UserRequest

RECORDS_PER_PAGE = 50
CSV_COLUMNS = ["at", "person", "action", "subject", "subject_id", "study", "hospital", "details"]


def show_audit_trail(request: UserRequest) -> HttpResponseBase:
    filterset = AuditFilter(request.GET, get_visible_records(request.user))
    records = filterset.qs if filterset.is_valid() else filterset.queryset.none()
    if "csv" in request.GET:
        return stream_csv_response(
            CSV_COLUMNS,
            records,
            _build_csv_row,
            filename="audit.csv",
            subject=request.user,
            actor=request.user,
        )
    page = Paginator(records, RECORDS_PER_PAGE).get_page(request.GET.get("page"))
    return render(request, "audit/audit.html", {"form": filterset.form, "page": page})


def _build_csv_row(record: AuditRecord) -> list[Any]:
    return [
        record.at.isoformat(timespec="seconds"),
        str(record.actor or ""),
        record.action,
        record.subject_name,
        f"{record.subject_type} {record.subject_id}",
        record.study,
        record.hospital,
        json.dumps(record.details, ensure_ascii=False),
    ]
