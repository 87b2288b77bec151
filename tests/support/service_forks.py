"""Kept until `benchmarks/chaos.py` no longer imports it."""

from contextlib import nullcontext


def service_forks(*_):
    return nullcontext()
