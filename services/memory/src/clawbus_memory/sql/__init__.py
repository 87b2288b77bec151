"""`clawbus sql`: each query runs in a process of its own, on a copy of the tables."""
