from django.http import HttpResponse

from federation.web.downloads import build_csv_response
from federation.web.views import UserRequest
from studies.core.permissions import access_study
from studies.core.rendering import render_step
from studies.runs.models import Run, RunState
from studies.runs.results import comparison
from training.evaluation.metrics import AUC_KEY

MAX_LISTED_RUNS = 100


def compare_runs(request: UserRequest, pk: int) -> HttpResponse:
    study = access_study(request.user, pk)
    arms, baselines = comparison.parse_arms(study, request.GET)
    if "csv" in request.GET:
        rows = comparison.build_csv_rows(arms, baselines)
        return build_csv_response(
            rows, filename=f"study-{pk}-comparison.csv", subject=study, actor=request.user
        )
    completed_runs = Run.objects.filter(dataset__study=study, state=RunState.COMPLETED)
    metric = comparison.parse_metric(request.GET, default=AUC_KEY)
    context = {
        "arms": arms,
        "selected_runs": [arm.runs[0] for arm in arms],
        "completed_runs": completed_runs.select_related("dataset", "hospital")[:MAX_LISTED_RUNS],
        "settings": comparison.find_differing_settings(arms),
        "table": comparison.build_table(arms, baselines, metric),
    }
    return render_step(request, "runs/compare.html", study, "compare", **context)
