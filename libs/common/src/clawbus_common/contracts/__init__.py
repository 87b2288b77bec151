"""The questions that services ask one another, and the types of their answers."""
