from django.shortcuts import get_object_or_404

from federation.accounts.models import User
from studies.core.permissions import access_study
from studies.datasets.models import Dataset


def access_dataset(user: User, pk: int, *, write: bool = False) -> Dataset:
    dataset = get_object_or_404(Dataset, pk=pk, study__members__user=user)
    dataset.study = access_study(user, dataset.study_id, write=write)
    return dataset


def access_dataset_pair(user: User, first_pk: int, second_pk: int) -> tuple[Dataset, Dataset]:
    """Return the datasets `first_pk` and `second_pk`; raise `Http404` if their studies differ."""
    dataset = access_dataset(user, first_pk)
    return dataset, get_object_or_404(dataset.study.datasets, pk=second_pk)
