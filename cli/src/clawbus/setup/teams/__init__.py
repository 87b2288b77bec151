"""The ready-made teams of `clawbus init --team`."""
