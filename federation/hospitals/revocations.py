"""Revocations that persist across a restore of the hub.

A grant is an acceptance, a credential, a token or a role. When a grant is revoked, the hub stores a
keyed hash of its description, and every worker stores a signed copy of these ids. Any worker can
then send the ids to a restored hub, which revokes the same grants again. No worker can decode or
forge an id.
"""

from collections.abc import Callable

from django.db import transaction
from django.db.models import Model
from django.db.models.signals import post_delete
from django.dispatch import Signal
from django.utils.crypto import constant_time_compare, salted_hmac

from federation import protocol
from federation.common.tokens import compute_digest
from federation.hospitals.models import Revocation

revocations_recovered = Signal()
"""Sent with `grant_ids`, the set of revoked ids that the database had lost.

Receivers end those grants again, inside the transaction that stores the ids.
"""


def compute_grant_id(description: str) -> str:
    return salted_hmac("mammofed.grant", description, algorithm="sha256").hexdigest()


def record_revocation(grant_id: str) -> None:
    Revocation.objects.bulk_create([Revocation(grant_id=grant_id)], ignore_conflicts=True)


def register_grant_model[Row: Model](model: type[Row], describe_row: Callable[[Row], str]) -> None:
    """Record a revocation whenever a row of `model` is deleted.

    `describe_row` must return a description that is never reused.
    """

    def compute_row_id(row: Row) -> str:
        return compute_grant_id(f"{model._meta.label_lower} {describe_row(row)}")

    def record_deletion(instance: Row, **_: object) -> None:
        record_revocation(compute_row_id(instance))

    def delete_revoked_rows(grant_ids: set[str], **_: object) -> None:
        for row in model._default_manager.all():
            if compute_row_id(row) in grant_ids:
                row.delete()

    post_delete.connect(record_deletion, sender=model, weak=False)
    revocations_recovered.connect(delete_revoked_rows, weak=False)


def get_revocation_version() -> str:
    return _compute_version(_list_revoked_ids())


def build_revocations() -> protocol.Revocations:
    grant_ids = _list_revoked_ids()
    return protocol.Revocations(
        signatures={grant_id: _sign_revocation(grant_id) for grant_id in grant_ids},
        version=_compute_version(grant_ids),
    )


def build_single_revocation(grant_id: str) -> protocol.Revocations:
    """Return the revocation of `grant_id`, or an empty message if it is not revoked."""
    is_revoked = Revocation.objects.filter(pk=grant_id).exists()
    signatures = {grant_id: _sign_revocation(grant_id)} if is_revoked else {}
    return protocol.Revocations(signatures=signatures)


@transaction.atomic
def recover_revocations(message: protocol.Revocations) -> None:
    """Store and apply the revocations in `message` that have a valid signature and no row."""
    grant_ids = {
        grant_id
        for grant_id in message.signatures.keys() - _list_revoked_ids()
        if constant_time_compare(message.signatures[grant_id], _sign_revocation(grant_id))
    }
    for grant_id in sorted(grant_ids):
        record_revocation(grant_id)
    if grant_ids:
        revocations_recovered.send(sender=Revocation, grant_ids=grant_ids)


def _list_revoked_ids() -> list[str]:
    return sorted(Revocation.objects.values_list("pk", flat=True))


def _compute_version(grant_ids: list[str]) -> str:
    return compute_digest("".join(grant_ids))


def _sign_revocation(grant_id: str) -> str:
    return salted_hmac("mammofed.revocation", grant_id, algorithm="sha256").hexdigest()
