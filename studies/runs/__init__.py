"""Federated runs: launch, orchestration of rounds, and results."""
