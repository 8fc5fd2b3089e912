from typing import Any

from django.db.models import Model

from federation.audit.models import AuditRecord
from federation.runtime.auth_user import AuthUser


def record_audit_event(
    actor: AuthUser | None,
    action: str,
    subject: Model,
    *,
    study: int | None = None,
    hospital: int | None = None,
    **details: Any,
) -> None:
    """Record that `actor` performed `action` on `subject`.

    Call this inside the transaction that makes the change, so that both commit or neither does.
    The ids `study` and `hospital` determine who may read the record; they default to `subject`'s.
    """
    AuditRecord.objects.create(
        actor=actor,
        action=action,
        subject_type=getattr(subject, "audit_subject_type", subject._meta.label_lower),
        subject_id=str(subject.pk),
        subject_name=str(subject),
        study=study or _get_related_id(subject, "study"),
        hospital=hospital or _get_related_id(subject, "hospital"),
        details=details,
    )


def _get_related_id(subject: Model, model_name: str) -> int | None:
    """Return the id of `subject` if it is a `model_name`, or else of its `model_name` relation."""
    if subject._meta.model_name == model_name:
        return int(subject.pk)
    return getattr(subject, f"{model_name}_id", None)
