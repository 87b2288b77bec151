"""Periodic work on a home: scheduled backups, retention, and the warning of a low disk."""
