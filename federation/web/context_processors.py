from django.conf import settings
from django.http import HttpRequest

from federation.mail.outbox import has_mail_server


def get_hub_context(request: HttpRequest) -> dict[str, object]:
    oidc = settings.HUB.oidc
    return {"has_mail_server": has_mail_server(), "oidc_name": oidc.name if oidc else None}
