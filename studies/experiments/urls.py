from django.urls import path

from studies.experiments import api, consumers, views

urlpatterns = [
    path("datasets/<int:pk>/experiment/", views.launch_paper_experiment, name="paper-experiment"),
    path(
        "datasets/<int:pk>/cross-validation/", views.launch_cross_validation, name="cross-validate"
    ),
    path("experiments/<int:pk>/", views.show_experiment, name="experiment"),
    path("experiments/<int:pk>/cancel/", views.cancel_experiment, name="cancel-experiment"),
    path("api/v1/studies/<int:pk>/experiments/", api.ExperimentListView.as_view()),
    path("api/v1/datasets/<int:pk>/experiment/", api.PaperExperimentView.as_view()),
    path("api/v1/datasets/<int:pk>/cross-validation/", api.CrossValidationView.as_view()),
    path("api/v1/experiments/<int:pk>/", api.ExperimentDetailView.as_view()),
    path("api/v1/experiments/<int:pk>/cancel/", api.ExperimentCancelView.as_view()),
]

socket_patterns = [path("live/experiments/<int:pk>/", consumers.ExperimentConsumer.as_asgi())]
