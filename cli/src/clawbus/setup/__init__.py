"""Sets up a home: its first config, its agents, teams and projects."""
