from django.apps import AppConfig

from federation.runtime.periodic_tasks import register_periodic_task


class ExperimentsConfig(AppConfig):
    name = "studies.experiments"

    def ready(self) -> None:
        from studies.experiments.notifications import notify_ended_experiments

        register_periodic_task(notify_ended_experiments, interval_seconds=15, is_slow=True)
