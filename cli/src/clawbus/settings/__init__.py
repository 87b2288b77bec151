"""What `clawbus config` does to one key."""
