"""`dataclasses.replace` for the core's states, at a fifth of the cost. A fold makes five copies an event."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    # mypy checks the fields' names and types only for the original.
    from dataclasses import replace
else:

    def replace(original, /, **changes):
        copy = object.__new__(type(original))
        object.__setattr__(copy, "__dict__", original.__dict__ | changes)
        return copy


__all__ = ["replace"]
