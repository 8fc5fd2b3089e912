from django.apps import AppConfig
from django.contrib.auth.signals import user_logged_in


class AccountsConfig(AppConfig):
    name = "federation.accounts"

    def ready(self) -> None:
        from federation.accounts import invitations, services

        invitations.invitation_types["hub.coordinator"] = services.COORDINATOR_INVITATION_TYPE
        user_logged_in.connect(services.record_login)
