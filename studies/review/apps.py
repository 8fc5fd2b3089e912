from django.apps import AppConfig

from federation.runtime.periodic_tasks import register_periodic_task

NOTIFICATION_INTERVAL_SECONDS = 60


class ReviewConfig(AppConfig):
    name = "studies.review"

    def ready(self) -> None:
        from federation import protocol
        from federation.jobs import registry
        from studies.review.notifications import notify_pending_reviews
        from studies.review.worklist import create_worklist, record_worklist_decisions

        registry.calls["worklist"] = (protocol.WorklistRequest, create_worklist)
        registry.calls["verdicts"] = (protocol.ReviewDecisionsRequest, record_worklist_decisions)
        register_periodic_task(
            notify_pending_reviews, interval_seconds=NOTIFICATION_INTERVAL_SECONDS, is_slow=True
        )
