"""The preview job, which enforces the hospital's preview policy on every request from the hub."""

import cv2
import numpy as np

from federation.formats.worker_settings import PreviewPolicy, WorkerSettings
from federation.protocol import Closeup, PreviewRequest, PreviewResult, WithheldReason
from federation.worker.attempt import Attempt
from federation.worker.privacy.disclosure import UNMASKED_REASONS
from federation.worker.store.database import Store
from preprocessing.arrays import UInt16Image
from preprocessing.closeup import render_closeup
from preprocessing.settings import Settings


def handle_preview_job(request: PreviewRequest, attempt: Attempt, store: Store) -> PreviewResult:
    settings = attempt.site.settings
    pngs: dict[str, bytes] = {}
    withheld_reasons: dict[str, WithheldReason] = {}
    for pseudonym in request.images:
        thumbnail = _render_thumbnail(pseudonym, settings.previews, store)
        if isinstance(thumbnail, WithheldReason):
            withheld_reasons[pseudonym] = thumbnail
        else:
            pngs[pseudonym] = thumbnail
    closeup = None
    if request.closeup:
        closeup = _render_closeup(request.closeup, request.for_clinician, settings, store)
    return PreviewResult(pngs=pngs, withheld=withheld_reasons, closeup=closeup)


def _render_thumbnail(
    pseudonym: str, policy: PreviewPolicy, store: Store
) -> bytes | WithheldReason:
    if policy == PreviewPolicy.OFF:
        return WithheldReason.POLICY
    entry = store.get_entry(pseudonym)
    if not entry:
        return WithheldReason.GONE
    pixels = store.get_pixels(entry.content_hash, Settings()) if entry.is_cleaned else None
    return WithheldReason.NOT_CLEANED if pixels is None else _encode_png(pixels)


def _render_closeup(
    pseudonym: str, for_clinician: bool, settings: WorkerSettings, store: Store
) -> Closeup | WithheldReason:
    if settings.previews == PreviewPolicy.OFF:
        return WithheldReason.POLICY
    is_original = for_clinician and settings.previews == PreviewPolicy.FULL
    entry = store.get_entry(pseudonym)
    if not entry:
        return WithheldReason.GONE
    if not (is_original or entry.is_cleaned):
        return WithheldReason.NOT_CLEANED
    closeup = render_closeup(settings.images / entry.path, original=is_original)
    # Another patient's image may have replaced the file since the last index job.
    if not closeup or closeup.result.pixel_hash != entry.pixel_hash:
        return WithheldReason.GONE
    if not (is_original or UNMASKED_REASONS.isdisjoint(closeup.result.reasons)):
        return WithheldReason.NOT_CLEANED
    height, width = closeup.image.shape
    return Closeup(
        png=_encode_png(closeup.image),
        is_original=is_original,
        width=width,
        height=height,
        outline=closeup.outline,
        bounding_boxes=closeup.bounding_boxes,
        inverted=closeup.result.inverted,
        transpose=closeup.result.orientation.transpose,
        flip_horizontal=closeup.result.orientation.flip_horizontal,
        flip_vertical=closeup.result.orientation.flip_vertical,
    )


def _encode_png(pixels: UInt16Image) -> bytes:
    return cv2.imencode(".png", (pixels >> 8).astype(np.uint8))[1].tobytes()
