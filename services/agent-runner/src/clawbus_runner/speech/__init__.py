"""Audio formats, and the speech models that run on this machine."""
