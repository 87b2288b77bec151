"""Measurements of the real product, through its interfaces. Run each as `uv run python -m benchmarks.NAME`."""
