"""Erases sessions and removed jobs from disk. Start reading at `forgetter.py`."""
