"""File download responses. Each builder records an audit event for its `actor` and `subject`."""

from collections.abc import AsyncIterator, Callable, Iterable
from pathlib import Path
from typing import Any

from django.db.models import Model, QuerySet
from django.http import HttpResponse, StreamingHttpResponse
from django.utils.http import content_disposition_header

from federation.audit.services import record_audit_event
from federation.common.files import is_content_addressed
from federation.common.tables import to_csv
from federation.runtime.auth_user import AuthUser
from federation.web.stored_files import require_intact_files

CSV_CONTENT_TYPE = "text/csv; charset=utf-8"
BYTE_ORDER_MARK = "\ufeff"  # Excel requires the BOM to decode a CSV file as UTF-8.
ROWS_PER_BATCH = 2000
CHUNK_BYTES = 1024 * 1024


def build_attachment_response(
    body: str, *, content_type: str, filename: str, subject: Model, actor: AuthUser
) -> HttpResponse:
    record_audit_event(actor, "file.downloaded", subject, file=filename)
    headers = _build_attachment_headers(filename)
    return HttpResponse(body, content_type=f"{content_type}; charset=utf-8", headers=headers)


def build_csv_response(
    rows: Iterable[Iterable[object]], *, filename: str, subject: Model, actor: AuthUser
) -> HttpResponse:
    record_audit_event(actor, "file.downloaded", subject, file=filename)
    headers = _build_attachment_headers(filename)
    body = BYTE_ORDER_MARK + to_csv(rows)
    return HttpResponse(body, content_type=CSV_CONTENT_TYPE, headers=headers)


def stream_csv_response(
    header: Iterable[str],
    queryset: QuerySet[Any],
    build_row: Callable[[Any], Iterable[object]],
    *,
    filename: str,
    subject: Model,
    actor: AuthUser,
) -> StreamingHttpResponse:
    """Stream `queryset` as CSV in descending primary key order, in constant memory."""

    async def generate_chunks() -> AsyncIterator[str]:
        yield BYTE_ORDER_MARK + to_csv([header])
        ordered = queryset.order_by("-pk")
        remaining = ordered
        while batch := [instance async for instance in remaining[:ROWS_PER_BATCH]]:
            yield to_csv(map(build_row, batch))
            remaining = ordered.filter(pk__lt=batch[-1].pk)

    record_audit_event(actor, "file.downloaded", subject, file=filename)
    headers = _build_attachment_headers(filename)
    return StreamingHttpResponse(generate_chunks(), content_type=CSV_CONTENT_TYPE, headers=headers)


def stream_model_response(
    path: Path, *, filename: str, subject: Model, actor: AuthUser
) -> StreamingHttpResponse:
    """Stream the model file at `path`. Under ASGI, `FileResponse` would buffer it in memory.

    Raises `DamagedFileError` if `path` is content-addressed and does not match its name.
    """
    if is_content_addressed(path):
        require_intact_files(path)
    record_audit_event(actor, "model.downloaded", subject, file=filename, sha256=path.stem)
    headers = _build_attachment_headers(filename)
    headers["Content-Length"] = str(path.stat().st_size)
    return StreamingHttpResponse(
        read_file_chunks(path), content_type="application/octet-stream", headers=headers
    )


async def read_file_chunks(path: Path) -> AsyncIterator[bytes]:
    """Read `path` on the event loop: switching to a thread costs more than reading a chunk."""
    with path.open("rb", buffering=0) as file:
        while chunk := file.read(CHUNK_BYTES):
            yield chunk


def _build_attachment_headers(filename: str) -> dict[str, str]:
    return {"Content-Disposition": content_disposition_header(True, filename) or ""}
