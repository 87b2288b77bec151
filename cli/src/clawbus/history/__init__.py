"""Shows, replays and exports what the log holds."""
