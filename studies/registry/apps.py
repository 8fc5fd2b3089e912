from django.apps import AppConfig


class RegistryConfig(AppConfig):
    name = "studies.registry"

    def ready(self) -> None:
        from federation.jobs import registry
        from studies.registry import model_jobs

        registry.handlers[model_jobs.JOB_PURPOSE] = registry.JobHandler(
            model_jobs.record_job_result, model_jobs.handle_job_change
        )
