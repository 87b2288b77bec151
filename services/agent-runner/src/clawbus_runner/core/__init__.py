"""The pure core: what a session does next, as a function of its events.

It has no clock, file, network or randomness, so the same events always give the same decisions.

Read these five first, in this order. They are all that an ordinary turn needs:

- `state.py`: what a session's events add up to.
- `evolve.py`: folds one event into the state.
- `decide.py`: says which event comes next.
- `model_calls.py` and `tool_calls.py`: the two kinds of step in a turn.

Then `prompt.py` and `history.py` build what the model sees, `steering.py` handles messages that arrive during a
turn, and `replies/` words what the person gets. These parts can be skipped until you need them:

- `compaction/`: keeps a long history within the model's context window.
- `delegation/`: sub-agents, colleagues and pipelines.
- `waking.py`: the ends of background commands.
- `inherited/`: history that comes from a fork, an import or an HTTP client.
"""
