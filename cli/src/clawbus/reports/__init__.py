"""What the commands that only report print."""
