"""The filtering proxy, which is the only way out of a workbench.

`commands` gives a command the proxy's address, with a signed `tickets` entry as its credentials, and the
settings of the `registries`. One runner is `serving` the proxy: `server` speaks HTTP, `gate` decides what a
ticket may reach, and `upstream` connects to it.
"""
