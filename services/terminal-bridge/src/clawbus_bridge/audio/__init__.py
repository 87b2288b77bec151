"""Audio to and from voice terminals."""
