from django.urls import path

from studies.curation import api
from studies.curation.views import gallery, summary

urlpatterns = [
    path("studies/<int:pk>/curate/", summary.show_summary, name="curate"),
    path("studies/<int:pk>/curate/flow.svg", summary.download_flow_svg, name="flow-picture"),
    path("studies/<int:pk>/curate/flow.csv", summary.download_flow_csv, name="flow-table"),
    path(
        "studies/<int:pk>/curate/<slug:outcome>.csv", summary.download_label_csv, name="label-table"
    ),
    path("studies/<int:pk>/images/", gallery.show_gallery, name="gallery"),
    path(
        "studies/<int:pk>/images/previews/", gallery.show_gallery_previews, name="gallery-previews"
    ),
    path("studies/<int:pk>/images/decide/", gallery.submit_decision, name="decide"),
    path("studies/<int:pk>/images/<int:image>/", gallery.show_image, name="image"),
    path("studies/<int:pk>/images/<int:image>/closeup/", gallery.show_closeup, name="closeup"),
    path("decisions/<int:pk>/undo/", gallery.undo_decision, name="undo"),
    path("api/v1/studies/<int:pk>/rules/", api.RulesView.as_view()),
    path("api/v1/studies/<int:pk>/curation/", api.SelectionCountsView.as_view()),
    path("api/v1/studies/<int:pk>/images/", api.ImageListView.as_view()),
    path("api/v1/studies/<int:pk>/previews/", api.PreviewListView.as_view()),
    path("api/v1/studies/<int:pk>/decisions/", api.DecisionListView.as_view()),
    path("api/v1/decisions/<int:pk>/undo/", api.UndoDecisionView.as_view()),
]
