"""The error that users get to read."""


class ClawbusError(Exception):
    """A failure whose message names the cause and the fix, so it is shown without a traceback."""


def cause_of(error: BaseException) -> str:
    """Never empty, though a timeout has no message. `error or ...` would not do: every exception is true."""
    return str(error) or type(error).__name__
