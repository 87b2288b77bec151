"""Gathers and prints the reports on bots, costs and shared memory, and the dashboard's link."""
