from studies.core.models import Study
from studies.datasets.models import Dataset


def get_default_dataset(study: Study) -> Dataset | None:
    """Return the latest dataset of `study`, preferring curated and then harmonised versions.

    Uncurated and unharmonised versions are frozen as baselines for comparison.
    """
    return study.datasets.order_by("-curated", "-harmonised", "-version").first()


def get_latest_matching_dataset(dataset: Dataset) -> Dataset:
    """Return the latest version whose study, curation and preprocessing equal `dataset`'s."""
    matching_datasets = Dataset.objects.filter(
        study=dataset.study_id,
        curated=dataset.curated,
        harmonised=dataset.harmonised,
        normalisation=dataset.normalisation,
    )
    return matching_datasets.first() or dataset
