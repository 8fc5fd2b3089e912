from django.shortcuts import get_object_or_404

from federation.accounts.models import User
from studies.core.permissions import access_study
from studies.experiments.models import Experiment


def access_experiment(user: User, pk: int, *, write: bool = False) -> Experiment:
    experiment = get_object_or_404(Experiment, pk=pk, study__members__user=user)
    experiment.study = access_study(user, experiment.study_id, write=write)
    return experiment
