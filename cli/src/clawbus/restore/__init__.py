"""Turns a backup into a home."""
