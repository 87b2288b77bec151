"""Offers the tools of outside MCP servers. Start at `servers`."""
