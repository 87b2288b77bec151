"""Runs the commands of `exec`.

In the runner, `grants` decides what a command may do, `planning` turns that into a `plan`, and `monitor_handle` asks
the agent's `workbench` for a `monitor`. The monitor is a process of its own: it starts the command under `confinement`,
and writes its `command_output`. `git_access` gives git its credentials.
"""
