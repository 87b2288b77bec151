"""Finds the skills that an agent has, and says which of them can work here."""
