from django.http import HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from federation.web.downloads import build_csv_response
from federation.web.forms import add_conflicts_to_form
from federation.web.views import UserRequest, add_conflicts_to_messages
from studies.core.rendering import render_step
from studies.datasets.permissions import access_dataset
from studies.datasets.readiness import validate_training_readiness
from studies.experiments import services
from studies.experiments.arms import get_arms, get_centralised_baselines
from studies.experiments.forms import PaperForm
from studies.experiments.permissions import access_experiment
from studies.experiments.selectors import build_experiment_context
from studies.runs.results import comparison
from studies.runs.views.runs import handle_launch_form


def launch_paper_experiment(request: UserRequest, pk: int) -> HttpResponse:
    dataset = access_dataset(request.user, pk, write=True)
    form = PaperForm(request.POST or None)
    if form.is_valid():
        with add_conflicts_to_form(form):
            experiment = services.launch_paper_experiment(
                dataset=dataset, actor=request.user, **form.cleaned_data
            )
            return redirect(experiment)
    context = {"form": form, "dataset": dataset, "problems": validate_training_readiness(dataset)}
    return render_step(request, "experiments/paper.html", dataset.study, "train", **context)


def launch_cross_validation(request: UserRequest, pk: int) -> HttpResponse:
    return handle_launch_form(request, pk, services.launch_cross_validation)


def show_experiment(request: UserRequest, pk: int) -> HttpResponse:
    experiment = access_experiment(request.user, pk)
    if "csv" in request.GET:
        arms = get_arms(experiment)
        rows = comparison.build_csv_rows(arms, get_centralised_baselines(arms))
        return build_csv_response(
            rows, filename=f"experiment-{pk}.csv", subject=experiment, actor=request.user
        )
    context = build_experiment_context(experiment, request.GET)
    return render_step(
        request, "experiments/experiment.html", experiment.study, "compare", **context
    )


@require_POST
def cancel_experiment(request: UserRequest, pk: int) -> HttpResponse:
    experiment = access_experiment(request.user, pk, write=True)
    with add_conflicts_to_messages(request):
        services.cancel_experiment(experiment=experiment, actor=request.user)
    return redirect(experiment)
