"""Rules for text that every service applies alike, and the message catalogue."""
