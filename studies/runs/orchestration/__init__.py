"""Orchestration of runs. `rounds` implements the steps of one round, in order."""
