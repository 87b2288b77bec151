"""Reads what a model sent back: its text, reasoning, tool calls and usage, however oddly they are written."""
