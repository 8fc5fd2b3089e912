from django.dispatch import Signal

image_records_received = Signal()
"""Sent with `hospital` and the index's `result`, just before its image records are replaced."""

image_records_replaced = Signal()
"""Sent with the keyword argument `hospital` after an index has replaced its image records.

Receivers run in connection order, inside the transaction that completes the index job and before
the hospital's revision changes. An exception in a receiver rolls it back.
"""
