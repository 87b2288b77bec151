"""Runs the commands of `exec`.

In the runner, `grants` decides what a command may do, `planning` turns that into a `plan`, and `processes`
starts a `monitor` for it. The monitor is a process of its own: it starts the command under `confinement`,
writes its `command_output`, and gives git its credentials through `git_access`.
"""
