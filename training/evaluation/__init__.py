"""Evaluation with numpy only: hospitals compute counts, and metrics are derived from the counts."""
