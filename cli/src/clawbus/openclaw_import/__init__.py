"""`clawbus import openclaw`: reads another assistant's home, and adds what it holds to ours."""
