"""Benchmarks that produce the measurements in docs/. Run each as `python -m benchmarks.NAME`."""
