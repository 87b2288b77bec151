"""The `terminals` section."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from clawbus_common.config.sections.base import AgentId, Section, Trimmed
from clawbus_common.config.sections.channels import Person
from clawbus_common.config.sections.devices import Device, mac_address
from clawbus_common.config.sections.speech import Speech
from clawbus_common.text.i18n import tr


def _socket_url(value: str) -> str:
    if not (value.startswith(("ws://", "wss://")) and urlsplit(value).hostname):
        raise ValueError(tr("it must start with wss:// or ws://, as the xiaozhi console shows it"))
    return value


class AccessPoint(Section):
    url: Annotated[Trimmed, AfterValidator(_socket_url)] = Field(repr=False)
    """The access point's address, from the xiaozhi console or from a self-hosted endpoint server."""
    agent_id: AgentId | None = None
    """Overrides `terminals.tasks.agentId`."""
    person: Person | None = None
    """The person whom the access point speaks for. The default is the owner."""


class Xiaozhi(Section):
    access_points: list[AccessPoint] = Field(default_factory=list)
    """The MCP access points to connect to."""


class Tasks(Section):
    agent_id: AgentId | None = None
    """The agent that takes tasks. By default the bindings decide."""
    wait_seconds: float = Field(default=7, ge=0, le=300)
    """The seconds that `run_task` waits for a result. Some terminals give up on a tool after 10 s."""
    receipt_bytes: int = Field(default=1024, ge=256)
    """The most UTF-8 bytes in a receipt, which is what `run_task` answers."""
    telegram: bool = True
    """Also send the receipt and the files to the owner's chat."""


class Terminals(Section):
    output_dirs: list[Trimmed] = Field(default_factory=list)
    """The folders that terminals may have files delivered to."""
    tasks: Tasks = Tasks()
    """Tasks that come through `run_task`."""
    xiaozhi: Xiaozhi = Xiaozhi()
    """Connections to xiaozhi's own service."""
    speech: Speech = Speech()
    """Speech recognition and synthesis."""
    devices: dict[Annotated[str, AfterValidator(mac_address)], Device] = Field(default_factory=dict)
    """Settings for voice devices, by MAC address."""
