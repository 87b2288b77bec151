"""The home folder: its paths, and safe and durable access to its files."""
