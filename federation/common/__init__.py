"""Utilities that the hub and the worker share. Nothing here imports Django."""
