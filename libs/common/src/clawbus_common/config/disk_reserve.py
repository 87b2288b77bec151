"""Refuses new messages while the disk is down to the configured reserve."""

from clawbus_common.config.live import LiveConfig
from clawbus_common.home.disk import MEGABYTE, DiskFull, disk_space
from clawbus_common.text.i18n import tr


def require_room(config: LiveConfig, size: int = 0) -> None:
    """Raises `DiskFull` unless `size` bytes fit above the reserve.

    Call it before taking a new message. The reserve lets turns that have begun end, and `forget` work.
    """
    reserve = config.current.log.reserve_mb
    space = disk_space(config.home.log, reserve * MEGABYTE + size)
    if space.low:
        raise DiskFull(
            tr(
                "The disk is full: {space}, and {reserve} MB are kept for work that has begun "
                "(log.reserveMb). New messages are taken again as soon as there is room.",
                space=space,
                reserve=reserve,
            )
        )
