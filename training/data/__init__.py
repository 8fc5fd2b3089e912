"""Datasets (numpy only) and input transforms (torch)."""
