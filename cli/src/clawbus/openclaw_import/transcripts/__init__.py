"""Imports OpenClaw's conversations."""
