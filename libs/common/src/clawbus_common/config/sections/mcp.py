"""The `mcp` section: the MCP servers whose tools agents get."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from clawbus_common.config.sections.base import Section, Trimmed
from clawbus_common.text.i18n import tr


def _endpoint(value: str) -> str:
    # Unlike a base URL, it keeps a trailing slash: to a server, /mcp/ is not /mcp.
    if not value.startswith(("http://", "https://")):
        raise ValueError(tr("it must start with http:// or https://"))
    return value


Text = Annotated[
    str,
    BeforeValidator(
        lambda value: str(value).lower() if isinstance(value, bool) else value,
        json_schema_input_type=str | bool,
    ),
]
Transport = Annotated[
    Literal["stdio", "streamable-http", "sse"],
    BeforeValidator(
        lambda name: "streamable-http" if name in ("http", "streamableHttp") else name,
        json_schema_input_type=Literal["stdio", "streamable-http", "sse", "http", "streamableHttp"],
    ),
]


class ToolFilter(Section):
    include: tuple[Trimmed, ...] = ()
    """Offer only these of the server's tools. `*` stands for any text."""
    exclude: tuple[Trimmed, ...] = ()
    """Never offer these tools."""


class McpServer(Section):
    enabled: bool = True
    """`false` leaves the server out."""
    command: Trimmed | None = None
    """A program that speaks MCP over stdio."""
    args: tuple[Text, ...] = ()
    """The program's arguments."""
    env: dict[str, Text] = Field(default_factory=dict)
    """The program's environment variables."""
    cwd: Trimmed | None = None
    """The folder in which the program runs. The default is `mcp/` in the home."""
    working_directory: Trimmed | None = None
    """Another name for `cwd`."""
    confined: bool = True
    """`false` lets the program read Clawbus's config, keys and log, and use `sudo` or a snap."""
    url: Annotated[Trimmed, AfterValidator(_endpoint)] | None = None
    """The address of a remote server."""
    transport: Transport | None = None
    """How to talk to the server. By default a remote one is tried with streamable HTTP, then SSE."""
    type: Transport | None = None
    """Another name for `transport`, which most servers' own guides use."""
    headers: dict[str, Text] = Field(default_factory=dict)
    """HTTP headers for a remote server."""
    auth: Literal["oauth"] | None = None
    """Signing in with OAuth is not supported. Put a token in `headers`."""
    request_timeout_ms: int = Field(default=60_000, gt=0)
    """The milliseconds that one call may take."""
    connection_timeout_ms: int = Field(default=60_000, gt=0)
    """The milliseconds that starting may take, with any download by `npx` or `uvx`. No turn waits for it."""
    tool_filter: ToolFilter = ToolFilter()
    """Which of the server's tools are offered."""
    audiences: tuple[Literal["owner", "person", "group"], ...] = ("owner",)
    """In whose chats its tools are offered: `owner`, `person` or `group`."""

    @model_validator(mode="after")
    def _has_one_way_in(self) -> Self:
        if not self.enabled:
            return self
        if bool(self.command) == bool(self.url):
            raise ValueError(tr("give either `command`, for a program to run, or `url`, for a remote server"))
        named = self.transport or self.type
        if named and (named == "stdio") != bool(self.command):
            key = "url" if self.command else "command"
            raise ValueError(tr("the transport {named} needs `{key}`", named=named, key=key))
        return self


class Mcp(Section):
    servers: dict[Trimmed, McpServer] = Field(default_factory=dict)
    """The servers whose tools agents get, by name."""
