"""Send one email when an experiment ends, instead of one for each of its runs."""

from datetime import timedelta

from django.db.models import Count, Max, Q
from django.utils import timezone

from federation.mail.outbox import has_mail_server, queue_notifications
from federation.web.links import build_absolute_url
from studies.experiments.models import Experiment
from studies.runs.models import ACTIVE_STATES, RunState
from studies.runs.notifications import get_coordinators


def notify_ended_experiments() -> None:
    if not has_mail_server():
        return
    experiments = Experiment.objects.annotate(
        ended_at=Max("entries__run__ended_at"),
        run_count=Count("entries"),
        active_count=Count("entries", Q(entries__run__state__in=ACTIVE_STATES)),
        completed_count=Count("entries", Q(entries__run__state=RunState.COMPLETED)),
    )
    for experiment in experiments.filter(
        active_count=0, ended_at__gt=timezone.now() - timedelta(days=1)
    ):
        queue_notifications(
            get_coordinators(experiment.study_id),
            event=f"experiment {experiment.pk} ended {experiment.ended_at}",
            subject=f"{experiment} has ended",
            body=f"{experiment.completed_count} of its {experiment.run_count} runs completed.\n\n"
            + build_absolute_url("experiment", experiment.pk),
        )
