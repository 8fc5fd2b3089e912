from django.urls import path

from studies.review import api, views

urlpatterns = [
    path("studies/<int:pk>/review/", views.show_review_progress, name="review-progress"),
    path("hospitals/<int:pk>/review/", views.show_review_queue, name="review"),
    path("hospitals/<int:pk>/decisions/", views.list_review_decisions, name="review-decisions"),
    path("images/<int:pk>/case/", views.show_review_case, name="case"),
    path("images/<int:pk>/view/", views.show_image_viewer, name="other-view"),
    path("api/v1/hospitals/<int:pk>/claims/", api.ReviewLeasesView.as_view(), name="api-claims"),
    path("api/v1/images/<int:pk>/review/", api.ImageReviewView.as_view()),
    path("api/v1/images/<int:pk>/label/", api.LabelCorrectionView.as_view()),
    path("api/v1/images/<int:pk>/birads/", api.BiradsCorrectionView.as_view()),
    path("api/v1/studies/<int:pk>/review/", api.ReviewProgressView.as_view()),
]
