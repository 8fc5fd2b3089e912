from django.db.models import Q, QuerySet

from federation.accounts.models import User
from federation.audit.models import AuditRecord
from federation.hospitals.models import Hospital, Role


def get_visible_records(user: User) -> QuerySet[AuditRecord]:
    """Return the audit records that `user` may read, newest first.

    These are the user's own actions, all actions in a study that the user coordinates or at a
    hospital where the user is a steward, and `hospital.*` actions at hospitals the user registered.
    """
    records = AuditRecord.objects.select_related("actor").order_by("-pk")
    if user.is_superuser:
        return records
    registered_hospital_ids = Hospital.objects.filter(registered_by=user).values("pk")
    return records.filter(
        Q(actor=user)
        | Q(study__in=user.study_roles.filter(role="coordinator").values("study"))
        | Q(hospital__in=user.hospital_roles.filter(role=Role.STEWARD).values("hospital"))
        | Q(hospital__in=registered_hospital_ids, action__startswith="hospital.")
    )
