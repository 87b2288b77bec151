"""An agent's workspace on disk: making it, reading its prompt files, and noticing when it has vanished."""
