"""`clawbus init`: every answer is gathered and checked first, and only then is anything written."""
