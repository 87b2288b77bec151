"""Gives an agent's commands sockets, terminals and signals of their own where there are no namespaces.

There, all agents share one loopback and one process table, with each other or even with the host. So seccomp hands
the calls that reach out to the command's monitor, which lets them reach only what the same agent has started.
"""
