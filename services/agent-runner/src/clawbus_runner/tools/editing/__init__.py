"""Changing a part of a text file: replacements and patches. Nothing here opens a file."""
