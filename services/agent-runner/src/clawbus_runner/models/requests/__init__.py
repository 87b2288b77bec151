"""Shapes what is sent to a provider: its dialect, its thinking parameters, and the parts that it has refused."""
