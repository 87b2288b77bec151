"""The chat that the owner means by a target such as `telegram:42`."""

from clawbus_common.config.schema import Config
from clawbus_common.config.sections.schedules import chat_address
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import Address
from clawbus_common.text.i18n import tr


def recipient(config: Config, to: str, account: str | None, agent: str | None) -> Address:
    """Returns the named chat, reached by the agent's own bot unless an account is named too."""
    account = account or config.bot_of((agent or config.agents.default.id).lower())
    try:
        return chat_address(to.strip(), account or config.channels.telegram.default_bot)
    except ValueError as error:
        raise ClawbusError(tr("Cannot send to {target!r}: {cause}.", target=to[:80], cause=error)) from None
