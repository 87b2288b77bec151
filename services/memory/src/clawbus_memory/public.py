"""What the command line may use of the memory service. Whatever is slow to import is imported when it is called."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from clawbus_common.runtime.service import Service


def load_serve() -> Callable[["Service"], Awaitable[None]]:
    """Imports the service, and returns its `serve`. It is slow, so a gateway does it while its broker starts."""
    from clawbus_memory.service import serve

    return serve
