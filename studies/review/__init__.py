"""Clinicians' review of their own hospital's flagged images."""
