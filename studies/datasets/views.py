from typing import Any

from django.contrib import messages
from django.db.models import Sum
from django.http import HttpResponse
from django.shortcuts import redirect

from federation.formats.manifest import SPLITS
from federation.web.forms import add_conflicts_to_form
from federation.web.views import UserRequest, add_conflicts_to_messages
from studies.core.permissions import access_study
from studies.core.rendering import render_step
from studies.curation.selection import Selection
from studies.datasets.comparison import compare_datasets, describe_dataset_settings
from studies.datasets.forms import FreezeForm
from studies.datasets.models import DatasetPartition
from studies.datasets.permissions import access_dataset, access_dataset_pair
from studies.datasets.readiness import (
    SPLIT_NAMES,
    validate_freeze_readiness,
    validate_partition_content,
)
from studies.datasets.services import freeze_dataset
from training.outcomes import Outcome


def show_freeze_form(request: UserRequest, pk: int) -> HttpResponse:
    """List the dataset versions of study `pk`. On POST, freeze a new version."""
    study = access_study(request.user, pk, write=request.method == "POST")
    form = FreezeForm(request.POST or None)
    if form.is_valid():
        with add_conflicts_to_form(form):
            dataset, is_new = freeze_dataset(study=study, actor=request.user, **form.cleaned_data)
            if not is_new:
                messages.info(request, f"Nothing has changed since version {dataset.version}.")
            return redirect(dataset)
    selection = Selection(study)
    datasets = (
        study.datasets.select_related("frozen_by")
        .annotate(missing_image_count=Sum("partitions__missing_image_count"))
        .order_by("-version")
    )
    return render_step(
        request,
        "datasets/freeze.html",
        study,
        "freeze",
        form=form,
        freeze_problems=validate_freeze_readiness(study),
        included_image_count=sum(
            selection_counts.included_count for selection_counts in selection.hospital_counts
        ),
        undecided_image_count=sum(
            selection_counts.flagged_counts.total()
            for selection_counts in selection.hospital_counts
        ),
        datasets=datasets,
    )


def show_dataset(request: UserRequest, pk: int) -> HttpResponse:
    dataset = access_dataset(request.user, pk)
    partitions = dataset.partitions.select_related("hospital")
    context = {
        "dataset": dataset,
        "partition_rows": [
            (partition, _list_split_counts(partition, dataset.outcome)) for partition in partitions
        ],
        "content_problems": list(filter(None, map(validate_partition_content, partitions))),
        "classes": dataset.outcome.classes,
        "settings": describe_dataset_settings(dataset),
        "other_datasets": dataset.study.datasets.exclude(pk=pk),
    }
    return render_step(request, "datasets/dataset.html", dataset.study, "freeze", **context)


def show_dataset_comparison(request: UserRequest, pk: int, other: int) -> HttpResponse:
    before, after = access_dataset_pair(request.user, other, pk)
    with add_conflicts_to_messages(request):
        comparison = compare_datasets(before, after)
        return render_step(
            request, "datasets/compare.html", before.study, "freeze", comparison=comparison
        )
    return redirect(after)


def _list_split_counts(
    partition: DatasetPartition, outcome: Outcome
) -> list[tuple[str, dict[str, Any]]]:
    """Return the display name and the counts of each split of `partition`, in `SPLITS` order."""
    rows = []
    for split in SPLITS:
        if counts := partition.counts.get(split):
            label_counts = [counts[outcome.name][str(label)] for label in outcome.labels]
            rows.append((SPLIT_NAMES[split], counts | {"label_counts": label_counts}))
    return rows
