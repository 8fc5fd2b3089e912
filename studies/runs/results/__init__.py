"""The curves, summaries, warnings and comparisons that are derived from the results of tasks."""
