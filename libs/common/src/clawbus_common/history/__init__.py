"""Reads the recorded past: forks, comparisons of turns, and backups."""
