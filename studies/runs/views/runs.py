from collections.abc import Callable
from typing import Any

from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from federation.web.forms import add_conflicts_to_form
from federation.web.views import UserRequest, add_conflicts_to_messages
from studies.core.permissions import access_study
from studies.core.rendering import render_step
from studies.datasets.permissions import access_dataset
from studies.datasets.readiness import validate_training_readiness
from studies.datasets.selectors import get_default_dataset, get_latest_matching_dataset
from studies.runs import run_config, selectors, services
from studies.runs.forms import LaunchForm, QuorumForm
from studies.runs.models import Run
from studies.runs.permissions import access_run
from studies.runs.results.tables import build_results_context
from studies.runs.status import build_status_context
from training.presets import PRESETS

RUNS_PER_PAGE = 50


def list_runs(request: UserRequest, pk: int) -> HttpResponse:
    study = access_study(request.user, pk)
    runs = Run.objects.filter(dataset__study=study).select_related("dataset", "hospital")
    context = {
        "page": Paginator(runs, RUNS_PER_PAGE).get_page(request.GET.get("page")),
        "dataset": get_default_dataset(study),
        "experiments": study.experiments.all(),
    }
    return render_step(request, "runs/runs.html", study, "train", **context)


def handle_launch_form(
    request: UserRequest, pk: int, launch: Callable[..., Any] = services.launch_run
) -> HttpResponse:
    """Show the form for dataset `pk`, and call `launch` with its settings once they are valid."""
    dataset = access_dataset(request.user, pk, write=True)
    form = LaunchForm(request.POST or None, dataset=dataset, query=request.GET)
    if form.is_valid():
        with add_conflicts_to_form(form):
            return redirect(launch(dataset=dataset, actor=request.user, **form.cleaned_data))
    context = {
        "form": form,
        "dataset": dataset,
        "presets": PRESETS,
        "engines": selectors.list_engines(dataset),
        "partitions": dataset.partitions.select_related("hospital"),
        "problems": validate_training_readiness(dataset),
    }
    return render_step(request, "runs/launch.html", dataset.study, "train", **context)


def show_run(request: UserRequest, pk: int) -> HttpResponse:
    run = access_run(request.user, pk)
    participants = run.participants.filter(trains=True).select_related("hospital")
    context = build_status_context(run) | {
        "colours": {item.hospital.name: item.hospital.colour for item in participants},
        "settings": run_config.format_settings(run),
        "results": build_results_context(run),
        "latest_dataset": get_latest_matching_dataset(run.dataset),
    }
    return render_step(request, "runs/run.html", run.dataset.study, "train", **context)


@require_POST
def control_run(request: UserRequest, pk: int, action: Callable[..., None]) -> HttpResponse:
    """Apply `action` to run `pk`. The route selects the service: cancel, pause or resume."""
    run = access_run(request.user, pk, write=True)
    with add_conflicts_to_messages(request):
        action(run=run, actor=request.user)
    return redirect(run)


def edit_quorum(request: UserRequest, pk: int) -> HttpResponse:
    run = access_run(request.user, pk, write=True)
    form = QuorumForm(request.POST or None, instance=run)
    if form.is_valid():
        with add_conflicts_to_form(form):
            services.update_quorum(run=run, actor=request.user, **form.cleaned_data)
            return redirect(run)
    return render_step(request, "runs/quorum.html", run.dataset.study, "train", run=run, form=form)
