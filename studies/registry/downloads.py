"""The download responses that pages and REST share."""

from django.http import Http404, HttpResponseBase

from federation.accounts.models import User
from federation.web.downloads import build_attachment_response, stream_model_response
from studies.registry import card, services
from studies.registry.models import ModelVersion


def build_version_response(
    version: ModelVersion, file_format: str, actor: User
) -> HttpResponseBase:
    """Return a response that downloads `version` in `file_format`.

    `file_format` is "card" or one of `services.MODEL_FORMATS`.
    """
    if file_format == "card":
        return build_attachment_response(
            card.render_card(version),
            content_type="text/markdown",
            filename=f"{version.filename_stem}.md",
            subject=version,
            actor=actor,
        )
    if file_format not in services.MODEL_FORMATS:
        raise Http404
    path, filename = services.export_version(version=version, model_format=file_format)
    return stream_model_response(path, filename=filename, subject=version, actor=actor)
