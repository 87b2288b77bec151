"""Words what the person gets from a turn: its final reply, and the remarks on the way to it."""
