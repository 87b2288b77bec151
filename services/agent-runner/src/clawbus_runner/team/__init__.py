"""What tools and commands share about delegation: the hop limit, and reading other sessions."""
