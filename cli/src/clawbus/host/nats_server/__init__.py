"""The `nats-server` program: finds one that is new enough, or downloads it."""
