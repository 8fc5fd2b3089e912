from django.apps import AppConfig

from federation.runtime.periodic_tasks import register_periodic_task


class CurationConfig(AppConfig):
    name = "studies.curation"

    def ready(self) -> None:
        from federation.jobs import registry
        from federation.protocol import JobType
        from studies.catalog.signals import image_records_replaced
        from studies.curation import corrections, preview_relay

        registry.handlers[JobType.PREVIEW] = registry.JobHandler(
            preview_relay.handle_preview_result, preview_relay.handle_preview_job_change
        )
        register_periodic_task(preview_relay.delete_expired_jobs)
        image_records_replaced.connect(corrections.update_hospital_corrections)
