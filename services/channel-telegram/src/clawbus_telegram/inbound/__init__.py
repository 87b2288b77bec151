"""Moves Telegram's updates into the log."""
