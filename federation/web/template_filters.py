"""Template filters that are built in to every template."""

from base64 import b64encode

from django import template
from django.utils.html import format_html, format_html_join

from training.outcomes import DEFAULT_OUTCOME

register = template.Library()


@register.filter("png_data_url")
def build_png_data_url(png: bytes) -> str:
    """Embed `png` in a data URL, so that no HTTP cache can store the image under its own URL."""
    return f"data:image/png;base64,{b64encode(png).decode()}"


@register.filter("inline_code")
def format_inline_code(text: str) -> str:
    """Escape `text` and wrap each span between backticks in a `<code>` element."""
    fragments = []
    for index, span in enumerate(str(text).split("`")):
        is_code = index % 2 == 1
        fragments.append([format_html("<code>{}</code>", span) if is_code else span])
    return format_html_join("", "{}", fragments)


@register.filter("score")
def format_score(value: float | None) -> str:
    return f"{value:.3f}" if isinstance(value, int | float) else "n/a"


@register.filter("percent")
def format_percent(fraction: float) -> str:
    return f"{fraction:.0%}"


@register.filter("duration")
def format_duration(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


@register.simple_tag
def default_outcome_title() -> str:
    """Return the title of the outcome that a hospital counts before it has accepted a study."""
    return DEFAULT_OUTCOME.title
