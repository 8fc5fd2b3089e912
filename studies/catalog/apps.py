from django.apps import AppConfig

from federation.jobs.signals import images_changed


class CatalogConfig(AppConfig):
    name = "studies.catalog"

    def ready(self) -> None:
        from federation.jobs import registry
        from federation.protocol import JobType
        from studies.catalog import indexing

        registry.handlers[JobType.INDEX] = registry.JobHandler(
            indexing.handle_index_result, indexing.handle_index_job_change
        )
        images_changed.connect(indexing.handle_images_changed)
