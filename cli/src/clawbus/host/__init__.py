"""Runs Clawbus on this machine: the supervisor, the broker and the system's service units."""
