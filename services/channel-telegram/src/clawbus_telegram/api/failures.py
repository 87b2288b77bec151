"""The ways in which a call to Telegram fails, sorted by what can be done next."""

import logging

logger = logging.getLogger("clawbus_telegram")

FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 30.0


class CallFailed(Exception):
    """A call to Telegram failed. The message names the cause, and never the token."""

    def __init__(
        self, cause: str, retry_after: float = 0, status: int | None = None, description: str = ""
    ) -> None:
        super().__init__(cause)
        self.status = status
        """Telegram's own error code, where it answered."""
        self.description = description
        """Telegram's own words for a refusal, which alone tell some of them apart."""
        self.retry_after = retry_after


class Unavailable(CallFailed):
    """The call had no effect, and may work later."""


class Refused(CallFailed):
    """The call had no effect, and the same call never will."""


class TooLarge(Refused):
    """The file is past the limit for downloads."""

    def __init__(self) -> None:
        super().__init__("The file is too big.")


class Moved(Refused):
    """The group has become a supergroup, with a new id."""

    def __init__(self, cause: str, new_chat: str) -> None:
        super().__init__(cause)
        self.new_chat = new_chat


class OutcomeUnknown(CallFailed):
    """The request left, and no answer came."""


class Backoff:
    """Paces the retries of one activity: the pauses grow, and each cause is logged once."""

    def __init__(self, activity: str) -> None:
        self._activity = activity
        self._causes: set[str] = set()
        self._pause = FIRST_PAUSE_SECONDS

    def failed(self, cause: str, retry_after: float = 0) -> float:
        """Counts a failure, and returns the seconds to wait before the next try."""
        if cause not in self._causes:
            self._causes.add(cause)
            logger.warning("%s failed and will be tried again. %s", self._activity, cause)
        pause, self._pause = self._pause, min(self._pause * 2, LONGEST_PAUSE_SECONDS)
        return retry_after or pause

    def succeeded(self) -> None:
        """Ends the run of failures, if there was one."""
        if self._causes:
            logger.info("%s works again.", self._activity)
        self._causes.clear()
        self._pause = FIRST_PAUSE_SECONDS
