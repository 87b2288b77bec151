"""The pydantic models of the config's sections. The docstring under a field is its line in the config reference."""
