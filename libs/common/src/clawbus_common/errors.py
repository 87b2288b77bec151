"""The error that users get to read."""


class ClawbusError(Exception):
    """A failure whose message names the cause and the fix, so it is shown without a traceback."""


def cause_of(error: BaseException) -> str:
    """Returns an error's message or, if it has none, like a timeout, the name of its type."""
    return str(error) or type(error).__name__
