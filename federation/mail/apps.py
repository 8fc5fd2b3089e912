from django.apps import AppConfig

from federation.runtime.periodic_tasks import register_periodic_task


class MailConfig(AppConfig):
    name = "federation.mail"

    def ready(self) -> None:
        from federation.mail.outbox import send_due_notifications

        register_periodic_task(send_due_notifications, interval_seconds=2, is_slow=True)
