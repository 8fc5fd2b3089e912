from django.conf import settings
from django.urls import include, path
from drf_spectacular.views import SpectacularAPIView

from federation.web import errors, schema

urlpatterns = [
    path("api/v1/schema/", SpectacularAPIView.as_view(), name="api-schema"),
    path("api/v1/docs/", schema.show_api_docs, name="api-docs"),
    *(path("", include(f"{app}.urls")) for app in settings.ROUTED_APPS),
]

handler400 = errors.handle_bad_request
handler404 = errors.handle_not_found
handler500 = errors.handle_server_error
