"""One file that holds a whole home."""
