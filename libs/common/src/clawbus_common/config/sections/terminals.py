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
    """From the xiaozhi console, or from a self-hosted endpoint server."""
    agent_id: AgentId | None = None
    """In the place of `terminals.tasks.agentId`."""
    person: Person | None = None
    """Whom it speaks for, if not the owner."""


class Xiaozhi(Section):
    access_points: list[AccessPoint] = Field(default_factory=list)
    """The MCP access points to connect to."""


class Tasks(Section):
    agent_id: AgentId | None = None
    """The agent that takes tasks. Unset, the bindings decide."""
    wait_seconds: float = Field(default=7, ge=0, le=300)
    """How long `run_task` waits. Some terminals give up on a tool after 10 s."""
    receipt_bytes: int = Field(default=1024, ge=256)
    """A receipt's limit, in UTF-8."""
    telegram: bool = True
    """Also send the receipt and the files to the owner's chat."""


class Terminals(Section):
    output_dirs: list[Trimmed] = Field(default_factory=list)
    """The folders that terminals may have files delivered to."""
    tasks: Tasks = Tasks()
    """Tasks that come through `run_task`."""
    xiaozhi: Xiaozhi = Xiaozhi()
    """xiaozhi's own service."""
    speech: Speech = Speech()
    """Hearing and speaking."""
    devices: dict[Annotated[str, AfterValidator(mac_address)], Device] = Field(default_factory=dict)
    """Settings for voice devices, by MAC address."""
