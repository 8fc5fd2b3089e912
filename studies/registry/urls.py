from django.urls import path

from studies.registry import api, consumers, views

urlpatterns = [
    path("studies/<int:pk>/models/", views.list_versions, name="versions"),
    path("runs/<int:pk>/register/", views.register_model, name="register-model"),
    path("models/<int:pk>/", views.show_version, name="version"),
    path("models/<int:pk>/as/<slug:form>/", views.download_version, name="version-file"),
    path("hospitals/<int:pk>/inferences/", views.list_inferences, name="infer"),
    path("inferences/<int:pk>/answers.csv", views.download_predictions_csv, name="answers"),
    path("api/v1/studies/<int:pk>/models/", api.ModelVersionListView.as_view()),
    path("api/v1/runs/<int:pk>/register/", api.ModelRegistrationView.as_view()),
    path("api/v1/models/<int:pk>/", api.ModelVersionDetailView.as_view()),
    path("api/v1/models/<int:pk>/as/<slug:form>/", api.ModelFileView.as_view()),
    path("api/v1/models/<int:pk>/evaluations/", api.EvaluationListView.as_view()),
    path("api/v1/hospitals/<int:pk>/inferences/", api.InferenceListView.as_view()),
    path("api/v1/inferences/<int:pk>/", api.PredictionListView.as_view()),
]

socket_patterns = [
    path("live/models/<int:pk>/", consumers.EvaluationsConsumer.as_asgi()),
    path("live/hospitals/<int:pk>/inferences/", consumers.InferencesConsumer.as_asgi()),
]
