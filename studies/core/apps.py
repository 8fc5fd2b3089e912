from django.apps import AppConfig


class CoreConfig(AppConfig):
    name = "studies.core"

    def ready(self) -> None:
        from federation.accounts.invitations import invitation_types
        from federation.hospitals.revocations import revocations_recovered
        from federation.jobs.consent import register_consent_source
        from studies.core import consent
        from studies.core.members import build_invitation_type
        from studies.core.models import StudyRole
        from studies.core.services import end_restored_acceptances

        register_consent_source(consent)
        revocations_recovered.connect(end_restored_acceptances)
        invitation_types.update(
            {f"study.{role}": build_invitation_type(role) for role in StudyRole}
        )
