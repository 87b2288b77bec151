"""Tasks, and the three ways in for MCP."""
