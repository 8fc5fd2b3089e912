from django.apps import AppConfig

from federation.runtime.clock import register_timestamp
from federation.runtime.gauges import Gauge, register_gauges
from federation.runtime.periodic_tasks import register_periodic_task


class RunsConfig(AppConfig):
    name = "studies.runs"

    def ready(self) -> None:
        from federation.jobs import registry
        from federation.protocol import JobType
        from studies.catalog.signals import image_records_replaced
        from studies.core.signals import participation_ended, training_ended
        from studies.runs import notifications, selectors
        from studies.runs.models import RunParticipant
        from studies.runs.orchestration import events, rounds, withdrawals

        register_timestamp(RunParticipant, "offline_since")
        handler = registry.JobHandler(rounds.record_task_result, events.handle_job_change)
        for job_type in (JobType.STATISTICS, JobType.TRAIN, JobType.VALIDATE, JobType.TEST):
            registry.handlers[job_type] = handler
        register_periodic_task(events.advance_overdue_runs)
        register_periodic_task(notifications.notify_stalled_runs, interval_seconds=15, is_slow=True)
        register_periodic_task(withdrawals.stop_runs_with_withdrawn_images)
        image_records_replaced.connect(withdrawals.handle_image_records_replaced)
        participation_ended.connect(events.handle_hospital_left)
        training_ended.connect(events.handle_training_ended)
        register_gauges(
            Gauge("runs", "Runs by state.", "state", selectors.count_runs_by_state),
            Gauge(
                "rounds_completed", "Of each run under way.", "run", selectors.get_completed_rounds
            ),
        )
