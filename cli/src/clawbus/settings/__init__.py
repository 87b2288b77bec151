"""Reads, changes, validates and repairs the config's settings, for the commands that do so."""
