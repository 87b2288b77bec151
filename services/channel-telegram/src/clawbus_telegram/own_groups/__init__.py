"""The groups that the owner has marked as their own: who is in them, and the `/group` command."""
