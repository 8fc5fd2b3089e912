"""Determine whether stored values must be inverted so that air is dark."""

from collections.abc import Callable

from preprocessing.issues import QualityIssue
from preprocessing.reasons import Reason

_CONFIDENT_LOGIT = 6.0  # The logit needed to override a tag, or to invert without a flag.


def resolve_polarity(
    inversion_tags: tuple[bool, ...], get_inversion_logit: Callable[[bool], float]
) -> tuple[bool, list[QualityIssue]]:
    """Return whether to invert the image, and any findings about its polarity.

    `inversion_tags` are followed if they agree with each other and with the pixels.
    `get_inversion_logit(inverted)` returns the logit that air is bright at that polarity.
    """
    is_tagged_inverted = inversion_tags[0] if inversion_tags else False
    reversal_logit = get_inversion_logit(is_tagged_inverted)
    if reversal_logit > 0:
        reversal_logit -= get_inversion_logit(not is_tagged_inverted)

    if len(set(inversion_tags)) > 1:
        detail = "The polarity tags disagree with each other; check that air is dark."
        inverted = not is_tagged_inverted if reversal_logit > 0 else is_tagged_inverted
        return inverted, [QualityIssue(Reason.TAG_CONFLICT, detail)]
    if reversal_logit <= 0:
        return is_tagged_inverted, []
    if reversal_logit < _CONFIDENT_LOGIT:
        detail = "It is unclear which way the grey scale runs; check that air is dark."
        inverted = is_tagged_inverted if inversion_tags else True
        return inverted, [QualityIssue(Reason.UNCERTAIN_MASK, detail)]
    if not inversion_tags:
        return True, []
    detail = "The polarity tags would make air bright, so the pixels decided."
    return not is_tagged_inverted, [QualityIssue(Reason.TAG_CONFLICT, detail)]
