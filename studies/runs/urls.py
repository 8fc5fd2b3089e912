from django.urls import path

from studies.runs import api, consumers, services
from studies.runs.views import comparison, downloads, runs

CONTROL_ACTIONS = {
    "cancel": services.cancel_run,
    "pause": services.pause_run,
    "resume": services.resume_run,
}

urlpatterns = [
    path("studies/<int:pk>/runs/", runs.list_runs, name="runs"),
    path("datasets/<int:pk>/launch/", runs.handle_launch_form, name="launch"),
    path("runs/<int:pk>/", runs.show_run, name="run"),
    path("studies/<int:pk>/compare/", comparison.compare_runs, name="compare"),
    path("runs/<int:pk>/curves.csv", downloads.download_curves_csv, name="curves-table"),
    path("runs/<int:pk>/results.csv", downloads.download_results_csv, name="results-table"),
    *(
        path(f"runs/<int:pk>/{verb}/", runs.control_run, {"action": action}, name=f"{verb}-run")
        for verb, action in CONTROL_ACTIONS.items()
    ),
    path("runs/<int:pk>/waiting/", runs.edit_quorum, name="waiting"),
    path("runs/<int:pk>/model/", downloads.download_model, name="model"),
    path("api/v1/studies/<int:pk>/runs/", api.RunListView.as_view()),
    path("api/v1/datasets/<int:pk>/runs/", api.RunLaunchView.as_view()),
    path("api/v1/runs/<int:pk>/", api.RunDetailView.as_view()),
    path("api/v1/runs/<int:pk>/curves/", api.RunCurvesView.as_view(), name="api-curves"),
    path("api/v1/runs/<int:pk>/results/", api.RunResultsView.as_view()),
    path("api/v1/studies/<int:pk>/comparison/", api.RunComparisonView.as_view()),
    *(
        path(f"api/v1/runs/<int:pk>/{verb}/", api.RunControlView.as_view(), {"action": action})
        for verb, action in CONTROL_ACTIONS.items()
    ),
    path("api/v1/runs/<int:pk>/waiting/", api.RunQuorumView.as_view()),
    path("api/v1/runs/<int:pk>/model/", api.RunModelView.as_view(), name="api-model"),
]

socket_patterns = [path("live/runs/<int:pk>/", consumers.RunConsumer.as_asgi())]
