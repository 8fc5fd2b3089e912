from django.urls import path

from studies.datasets import api, views

urlpatterns = [
    path("studies/<int:pk>/freeze/", views.show_freeze_form, name="freeze"),
    path("datasets/<int:pk>/", views.show_dataset, name="dataset"),
    path(
        "datasets/<int:pk>/since/<int:other>/",
        views.show_dataset_comparison,
        name="compare-datasets",
    ),
    path("api/v1/datasets/<int:pk>/since/<int:other>/", api.DatasetComparisonView.as_view()),
    path("api/v1/studies/<int:pk>/datasets/", api.DatasetListView.as_view()),
    path("api/v1/datasets/<int:pk>/", api.DatasetDetailView.as_view()),
    path("api/v1/datasets/<int:pk>/readiness/", api.DatasetReadinessView.as_view()),
]
