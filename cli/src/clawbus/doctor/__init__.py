"""The checks and repairs of `clawbus doctor`."""
