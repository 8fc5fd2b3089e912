"""The hub with 50 hospitals and 500,000 images on PostgreSQL: `python -m benchmarks.scale`."""
