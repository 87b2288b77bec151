"""Carries messages between Telegram and the log."""

CHANNEL = "telegram"
