"""Lets a confined git commit, fetch and push as the owner, without seeing the owner's keys."""
