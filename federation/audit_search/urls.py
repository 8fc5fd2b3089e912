from django.urls import path

from federation.audit_search import api, views

urlpatterns = [
    path("audit/", views.show_audit_trail, name="audit"),
    path("api/v1/audit/", api.AuditRecordListView.as_view()),
]
