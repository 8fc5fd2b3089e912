from django.apps import AppConfig
from django.db.models.signals import post_migrate

from federation.runtime.clock import ClockMonitor, register_timestamp
from federation.runtime.periodic_tasks import register_periodic_task


class HospitalsConfig(AppConfig):
    name = "federation.hospitals"

    def ready(self) -> None:
        from knox.models import AuthToken

        from federation.accounts.invitations import invitation_types
        from federation.accounts.models import Invitation
        from federation.hospitals.broker_users import sync_broker_users
        from federation.hospitals.members import build_invitation_type
        from federation.hospitals.models import Hospital, HospitalMember, Role
        from federation.hospitals.restoration import handle_restore_marker
        from federation.hospitals.revocations import register_grant_model, revocations_recovered
        from federation.hospitals.services import revoke_restored_secrets

        register_periodic_task(sync_broker_users)
        for role in Role:
            invitation_types[f"hospital.{role}"] = build_invitation_type(role)

        register_periodic_task(ClockMonitor().check_clock)
        for name in ("last_seen_at", "duplicate_seen_at", "unconfirmed_since"):
            register_timestamp(Hospital, name)

        # The hub migrates its database at every start, before it serves a request.
        post_migrate.connect(handle_restore_marker, sender=self)
        revocations_recovered.connect(revoke_restored_secrets)
        register_grant_model(AuthToken, lambda token: token.digest)
        register_grant_model(Invitation, lambda invitation: invitation.token_digest)
        register_grant_model(
            HospitalMember,
            lambda member: f"{member.pk} {member.hospital_id} {member.user_id} {member.role}",
        )
