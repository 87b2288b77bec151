"""What a model types into a command's terminal, and what it is shown of the screen."""
