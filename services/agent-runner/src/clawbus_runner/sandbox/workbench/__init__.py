"""Each agent's workbench: a lasting HOME, and a holder of its own loopback, terminals and process table."""
