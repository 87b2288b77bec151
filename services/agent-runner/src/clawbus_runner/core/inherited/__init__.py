"""History that a session did not make itself: from the parent of a fork, an import, or an HTTP client."""
