from django.urls import path

from federation.hospitals import api, views

urlpatterns = [
    path("hospitals/new/", views.register_hospital, name="register-hospital"),
    path("hospitals/<int:pk>/token/", views.issue_token, name="issue-token"),
    path("hospitals/<int:pk>/revoke/", views.revoke_hospital, name="revoke-hospital"),
    path("hospitals/<int:pk>/members/", views.manage_members, name="hospital-members"),
    path(
        "hospitals/<int:pk>/members/<int:member>/dismiss/",
        views.remove_member,
        name="dismiss-member",
    ),
    path("api/v1/hospitals/<int:pk>/invitations/", api.HospitalInvitationsView.as_view()),
    path("api/v1/hospitals/", api.HospitalListView.as_view()),
    path("api/v1/hospitals/<int:pk>/", api.HospitalDetailView.as_view()),
    path("api/v1/hospitals/<int:pk>/token/", api.EnrolmentTokenView.as_view()),
    path("api/v1/hospitals/<int:pk>/revoke/", api.HospitalRevocationView.as_view()),
    path("api/v1/hospitals/<int:pk>/departures/", api.EgressRecordListView.as_view()),
]
