from django.urls import path

from studies.catalog import api, consumers, views

urlpatterns = [
    path("hospitals/", views.list_hospitals, name="hospitals"),
    path("hospitals/<int:pk>/", views.show_hospital, name="hospital"),
    path("hospitals/<int:pk>/index/", views.reindex_hospital, name="index-hospital"),
    path("api/v1/hospitals/<int:pk>/inventory/", api.InventoryView.as_view()),
]

socket_patterns = [
    path("live/hospitals/", consumers.HospitalListConsumer.as_asgi()),
    path("live/hospitals/<int:pk>/", consumers.HospitalConsumer.as_asgi()),
]
