from django.conf import settings
from django.urls import reverse


def build_absolute_url(name: str, *arguments: object) -> str:
    """Return the URL of route `name` under `MAMMOFED_URL`, never under a request's `Host`."""
    return f"{settings.HUB.url}{reverse(name, args=arguments)}"
