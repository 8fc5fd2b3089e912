from django.apps import AppConfig

from federation.runtime.clock import register_timestamp
from federation.runtime.gauges import register_gauges
from federation.runtime.periodic_tasks import register_periodic_task


class JobsConfig(AppConfig):
    name = "federation.jobs"

    def ready(self) -> None:
        from federation.jobs import cleanup, gauges
        from federation.jobs.attempts import LEASE_DURATION
        from federation.jobs.models import Job

        register_timestamp(Job, "created_at")
        register_timestamp(Job, "ended_at")
        register_timestamp(Job, "lease_ends_at", LEASE_DURATION)
        register_gauges(*gauges.GAUGES)
        register_periodic_task(cleanup.delete_orphaned_uploads)
        register_periodic_task(
            cleanup.delete_stale_temporary_files,
            interval_seconds=cleanup.TEMPORARY_FILE_MAX_AGE_SECONDS,
            is_slow=True,
        )
