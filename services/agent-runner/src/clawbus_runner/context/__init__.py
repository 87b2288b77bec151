"""Gathers what a turn's prompt is made from: the workspace, skills, tools and attachments.

Start reading at `turn_context.py`.
"""
