"""Runs commands: what they may do, how the system holds them to it, and what becomes of them."""
