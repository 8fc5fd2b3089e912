"""Immutable dataset versions of a study's images, split by patient."""
