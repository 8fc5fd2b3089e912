from django.dispatch import Signal

images_changed = Signal()
"""Sent with `hospital` when its worker reports changed images, or starts and cannot know.

Receivers run inside the transaction that handles the worker's heartbeat.
"""
