"""Fetches, installs and removes skills. Nothing here runs any part of one."""
