"""What agents can do.

`tool.py` says what a tool is, `builtin/` holds ours and `registry.py` lists them. `policy.py` and
`selection.py` choose those that a turn is offered, and `validation/` checks a call's arguments.
"""
