"""Tries a key."""

from clawbus_runner.public import try_keys

__all__ = ["try_keys"]
