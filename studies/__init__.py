"""The Django apps of a study."""
