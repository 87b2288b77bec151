"""Runs turns: takes events from the log, and performs what the core asks for."""
