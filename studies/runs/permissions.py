from django.shortcuts import get_object_or_404

from federation.accounts.models import User
from studies.core.permissions import access_study
from studies.runs.models import Run


def access_run(user: User, run_id: int, *, write: bool = False) -> Run:
    runs = Run.objects.select_related("dataset", "launched_by")
    run = get_object_or_404(runs, pk=run_id, dataset__study__members__user=user)
    run.dataset.study = access_study(user, run.dataset.study_id, write=write)
    return run
