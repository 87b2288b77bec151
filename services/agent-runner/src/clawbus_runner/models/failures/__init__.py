"""Finds out why a call failed, whether to try again and when, and what to tell the user."""
