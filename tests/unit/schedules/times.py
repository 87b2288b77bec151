"""A short way to write a time in a test."""

from datetime import UTC, datetime


def utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)
