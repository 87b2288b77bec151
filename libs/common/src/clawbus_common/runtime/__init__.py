"""What every service runs on: start-up, tracing, metrics and alerts."""
