from django.urls import path

from studies.core import api, consumers
from studies.core.views import egress, members, participation, studies

urlpatterns = [
    path("", studies.list_studies, name="home"),
    path("studies/new/", studies.create_study, name="create-study"),
    path("studies/<int:pk>/", studies.show_study, name="study"),
    path("studies/<int:pk>/hospitals/", studies.edit_study_hospitals, name="choose-hospitals"),
    path("studies/<int:pk>/members/", members.list_members, name="study-members"),
    path("studies/<int:pk>/members/<int:member>/", members.change_member, name="change-member"),
    path(
        "hospitals/<int:hospital>/studies/<int:study>/accept/",
        participation.accept_study,
        name="accept-study",
    ),
    path(
        "hospitals/<int:hospital>/studies/<int:study>/leave/",
        participation.leave_study,
        name="leave-study",
    ),
    path("hospitals/<int:pk>/departures/", egress.show_egress_log, name="departures"),
    path("hospitals/<int:pk>/records.csv", egress.download_image_records, name="image-records"),
    path("api/v1/studies/", api.StudyListView.as_view()),
    path("api/v1/studies/<int:pk>/", api.StudyDetailView.as_view()),
    path("api/v1/studies/<int:pk>/hospitals/", api.StudyHospitalsView.as_view()),
    path("api/v1/hospitals/<int:pk>/studies/", api.StudyOfferListView.as_view()),
    path(
        "api/v1/hospitals/<int:hospital>/studies/<int:study>/accept/", api.AcceptStudyView.as_view()
    ),
    path(
        "api/v1/hospitals/<int:hospital>/studies/<int:study>/leave/", api.LeaveStudyView.as_view()
    ),
    path("api/v1/studies/<int:pk>/members/", api.MemberListView.as_view()),
    path("api/v1/studies/<int:pk>/members/<int:member>/", api.MemberDetailView.as_view()),
    path("api/v1/studies/<int:pk>/invitations/", api.StudyInvitationListView.as_view()),
]

socket_patterns = [path("live/studies/<int:pk>/", consumers.StudyConsumer.as_asgi())]
