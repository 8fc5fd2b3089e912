from django.dispatch import Signal

participation_ended = Signal()
"""Sent with the keyword arguments `study` and `hospital` when the hospital stops participating.

Receivers run in connection order, inside the transaction that changes the participation and before
the study's jobs at the hospital are cancelled. An exception in a receiver rolls it back.
"""

training_ended = Signal()
"""Sent with `study` and `hospital` when the hospital changes from training to test-only.

Receivers run inside the transaction that changes the participation.
"""
