from django.apps import AppConfig

from federation.runtime.periodic_tasks import register_periodic_task

CACHE_WARMING_INTERVAL_SECONDS = 10


class HarmonisationConfig(AppConfig):
    name = "studies.harmonisation"

    def ready(self) -> None:
        from studies.harmonisation.hospital_statistics import warm_statistics_cache

        register_periodic_task(
            warm_statistics_cache, interval_seconds=CACHE_WARMING_INTERVAL_SECONDS, is_slow=True
        )
