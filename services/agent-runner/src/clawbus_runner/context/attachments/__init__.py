"""Makes what came with a message usable for a model."""
