from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from federation.common.errors import ConflictError
from federation.web.downloads import build_csv_response
from federation.web.forms import add_conflicts_to_form
from federation.web.views import UserRequest, add_conflicts_to_messages
from studies.core.permissions import access_study
from studies.core.rendering import render_step
from studies.curation.selection import get_accepted_hospitals
from studies.datasets.selectors import get_latest_matching_dataset
from studies.registry import card, selectors, services
from studies.registry.downloads import build_version_response
from studies.registry.forms import ModelNameForm, build_choice_form
from studies.registry.permissions import access_inference, access_version
from studies.review.permissions import access_review_queue
from studies.runs.permissions import access_run
from studies.runs.results.tables import build_results_context
from training.outcomes import DEFAULT_OUTCOME, OUTCOMES


def list_versions(request: UserRequest, pk: int) -> HttpResponse:
    study = access_study(request.user, pk)
    versions = study.models.select_related("run__dataset", "run__result")
    versions = versions.defer("run__result__metric_samples")
    return render_step(request, "registry/models.html", study, "model", versions=versions)


@require_POST
def register_model(request: UserRequest, pk: int) -> HttpResponse:
    run, form = access_run(request.user, pk, write=True), ModelNameForm(request.POST)
    with add_conflicts_to_messages(request):
        if not form.is_valid():
            raise ConflictError("The model name must have 1 to 80 characters.")
        return redirect(services.register_model(run=run, actor=request.user, **form.cleaned_data))
    return redirect(run)


def show_version(request: UserRequest, pk: int) -> HttpResponse:
    """Show model version `pk`. On POST, request an evaluation at the selected hospital."""
    version = access_version(request.user, pk, write=request.method == "POST")
    form = build_choice_form(
        request.POST, "hospital", "Hospital", get_accepted_hospitals(version.study)
    )
    if form.is_valid():
        with add_conflicts_to_form(form):
            services.request_evaluation(version=version, actor=request.user, **form.cleaned_data)
            return redirect(f"{request.path}#evaluations")
    run = version.run
    context = {
        "version": version,
        "run": run,
        "model_formats": run.get_trainer().model_formats,
        "form": form,
        "disclaimer": card.format_disclaimer(run.target.outcome),
        "card_sections": card.build_card_sections(version),
        "results": build_results_context(run),
        "evaluations": selectors.get_evaluations(version),
        "latest_dataset": get_latest_matching_dataset(run.dataset),
    }
    return render_step(request, "registry/model.html", version.study, "model", **context)


def download_version(request: UserRequest, pk: int, form: str) -> HttpResponseBase:
    version = access_version(request.user, pk)
    with add_conflicts_to_messages(request):
        return build_version_response(version, form, request.user)
    return redirect(version)


def list_inferences(request: UserRequest, pk: int) -> HttpResponse:
    """List the inferences of hospital `pk`. On POST, request one with the selected model."""
    hospital = access_review_queue(request.user, pk)
    versions = selectors.get_usable_versions(hospital)
    form = build_choice_form(request.POST, "version", "Model", versions)
    if form.is_valid():
        with add_conflicts_to_form(form):
            services.request_inference(hospital=hospital, actor=request.user, **form.cleaned_data)
            return redirect(request.path)
    outcome_names = set(versions.values_list("study__outcome_name", flat=True))
    outcomes = [OUTCOMES[name] for name in sorted(outcome_names)] or [DEFAULT_OUTCOME]
    context = {
        "hospital": hospital,
        "form": form,
        "has_models": bool(outcome_names),
        "outcome_titles": " or ".join(outcome.title for outcome in outcomes),
        "disclaimer": " ".join(card.format_disclaimer(outcome) for outcome in outcomes),
        "inferences": selectors.get_inferences(hospital),
    }
    return render(request, "registry/infer.html", context)


def download_predictions_csv(request: UserRequest, pk: int) -> HttpResponse:
    inference = access_inference(request.user, pk)
    with add_conflicts_to_messages(request):
        predictions = services.read_predictions(inference, actor=request.user)
        target = inference.version.run.target
        keys = ("id", "side", "view", target.outcome.name, target.outcome.positive_name)
        header = [*keys, *(f"p({name})" for name in target.output_names), "flags"]
        rows = [
            [
                *(prediction[key] for key in keys),
                *prediction["probabilities"].values(),
                " ".join(prediction["reasons"]),
            ]
            for prediction in predictions
        ]
        filename = f"{inference.version.filename_stem}-answers-{pk}.csv"
        return build_csv_response(
            [header, *rows], filename=filename, subject=inference.hospital, actor=request.user
        )
    return redirect("infer", inference.hospital_id)
