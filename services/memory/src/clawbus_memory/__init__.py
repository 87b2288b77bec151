"""The memory service: tables and search built from the log, the history of shared memory, erasing and backups."""
