"""Checks a call's arguments against its tool's schema, and repairs those that can have only one meaning."""
