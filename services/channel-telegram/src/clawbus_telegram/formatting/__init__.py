"""Turns Markdown into Telegram messages."""
