from django.urls import path

from studies.harmonisation import api, views

urlpatterns = [
    path("studies/<int:pk>/harmonise/", views.show_harmonisation_report, name="harmonise"),
    path("api/v1/studies/<int:pk>/harmonisation/", api.HarmonisationReportView.as_view()),
]
