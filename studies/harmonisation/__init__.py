"""Detect differences between a study's hospitals from aggregate statistics, and advise on them."""
