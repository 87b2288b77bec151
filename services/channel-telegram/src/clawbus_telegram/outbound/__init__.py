"""Delivers replies, previews and status messages to Telegram."""
