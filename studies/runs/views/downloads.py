from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import redirect

from federation.web.downloads import build_csv_response, stream_model_response
from federation.web.views import UserRequest, add_conflicts_to_messages
from studies.runs import services
from studies.runs.permissions import access_run
from studies.runs.results.tables import build_curve_rows, build_result_rows


def download_model(request: UserRequest, pk: int) -> HttpResponseBase:
    run = access_run(request.user, pk)
    with add_conflicts_to_messages(request):
        path, filename = services.export_model(run)
        return stream_model_response(path, filename=filename, subject=run, actor=request.user)
    return redirect(run)


def download_curves_csv(request: UserRequest, pk: int) -> HttpResponse:
    run = access_run(request.user, pk)
    return build_csv_response(
        build_curve_rows(run), filename=f"run-{pk}-curves.csv", subject=run, actor=request.user
    )


def download_results_csv(request: UserRequest, pk: int) -> HttpResponse:
    run = access_run(request.user, pk)
    return build_csv_response(
        build_result_rows(run), filename=f"run-{pk}-results.csv", subject=run, actor=request.user
    )
