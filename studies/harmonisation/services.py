from django.db import transaction

from federation.accounts.models import User
from federation.audit.services import record_audit_event
from studies.core.models import Study


@transaction.atomic
def set_normalisation(*, study: Study, normalisation: str, actor: User) -> None:
    """Set the `normalisation` of `study`. Only dataset versions frozen afterwards use it."""
    study.normalisation = normalisation
    study.save(update_fields=["normalisation"])
    record_audit_event(actor, "study.normalisation_chosen", study, normalisation=normalisation)
