from django.apps import AppConfig
from django.db.models.signals import post_migrate


class AuditConfig(AppConfig):
    name = "federation.audit"

    def ready(self) -> None:
        from federation.audit.append_only import create_append_only_triggers

        post_migrate.connect(create_append_only_triggers, sender=self)
