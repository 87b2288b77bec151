"""The HTTP server: its routes, authentication and limits."""
