"""What keeps a home in order for years: backups, retention and a look at the disk."""
