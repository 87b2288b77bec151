"""What the command line may use of the router. Whatever is slow to import is imported when it is called."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from clawbus_router.routing.routes import route_admitted
from clawbus_router.schedules.calendar import next_after
from clawbus_router.schedules.calendar import parse as parse_schedule
from clawbus_router.schedules.chats import chat_for, next_turn_in, why_paused
from clawbus_router.schedules.handlers import LONGEST_NAME as LONGEST_JOB_NAME

if TYPE_CHECKING:
    from clawbus_common.runtime.service import Service

__all__ = [
    "LONGEST_JOB_NAME",
    "chat_for",
    "load_serve",
    "next_after",
    "next_turn_in",
    "parse_schedule",
    "route_admitted",
    "why_paused",
]


def load_serve() -> Callable[["Service"], Awaitable[None]]:
    """Imports the service, and returns its `serve`. It is slow, so a gateway does it while its broker starts."""
    from clawbus_router.service import serve

    return serve
