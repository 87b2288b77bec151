"""Gives each incoming message its agent, session and audience."""
