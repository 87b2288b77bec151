"""Calls models through litellm. `chat` is the entry, and `internals` holds all that relies on litellm's inside."""
