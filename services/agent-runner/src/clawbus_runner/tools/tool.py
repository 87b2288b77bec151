"""What a tool is."""

import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from clawbus_common.access import session_keys
from clawbus_common.bus.log import Log
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.sections.agents import Agent
from clawbus_common.errors import ClawbusError
from clawbus_common.events.base import Address, Audience, Origin
from clawbus_common.events.grants import Grant
from clawbus_common.events.messages import Delegation
from clawbus_common.events.session import Json
from clawbus_common.events.work import WorkBegan
from clawbus_common.home.files import Folders
from clawbus_runner.core import tokens
from clawbus_runner.core.state import State


class ToolError(ClawbusError):
    """Goes back to the model as the call's result."""


class Arguments(BaseModel):
    """The base of a tool's arguments. The model writes their names in camelCase."""

    model_config = ConfigDict(alias_generator=to_camel, coerce_numbers_to_str=True)


A = TypeVar("A", bound=Arguments)


@dataclass(frozen=True)
class Scope:
    """For whom tools are offered or run."""

    config: LiveConfig
    agent: Agent
    audience: Audience
    session_key: str
    reply_to: Address
    delegation: Delegation | None = field(default=None, kw_only=True)
    fork: str | None = field(default=None, kw_only=True)
    """The fork that the work is for. Nothing of it may reach a chat."""

    @property
    def is_subagent(self) -> bool:
        return session_keys.split(self.session_key)[1].startswith("subagent:")


@dataclass(frozen=True)
class ToolContext(Scope):
    """All that a tool may use during one call."""

    folders: Folders
    log: Log
    origin: Origin
    call_id: str
    grants: tuple[Grant, ...] = ()
    """What the owner has approved for this task, or for this very call."""
    most_tokens: int = 16_000
    """A longer result is cut in the middle."""
    state: State = field(default_factory=State)


@dataclass(frozen=True)
class Output:
    """A call's result, where it is more than text."""

    text: str
    images: tuple[bytes, ...] = ()
    failed: bool = False
    began: Mapping[str, str] = field(default_factory=dict)
    """Work that goes on after the call, by id, each with a line that outlives compaction."""
    ended: tuple[str, ...] = ()
    borrowed: tuple[str, ...] = ()
    """The subjects of other sessions whose text this holds, so that `forget` finds the copy."""
    delegated: WorkBegan | None = None
    kills: tuple[str, ...] = ()
    data: str = ""
    """Follows the text. Where both are long, neither pushes the other out."""


@dataclass(frozen=True)
class Permission:
    """What a call needs from the owner before it may run."""

    command: str
    """What the call would do, as the owner is shown it."""
    grant: Grant
    shared: bool = True
    """Whether the task's other calls may use what is granted. If not, the grant keeps its prefix."""


@dataclass(frozen=True)
class Tool(Generic[A]):
    """A function that a model may call, with its schema and the rules for offering it."""

    name: str
    description: str
    arguments: type[A]
    run: Callable[[A, ToolContext], Awaitable[str | Output]]
    """It is cancelled when the turn is stopped, and must then leave nothing running."""
    side_effects: bool
    """Such a tool runs at most once; any other may run again after a crash."""
    available: Callable[[Scope], bool] = lambda _: True
    offered: Callable[[Scope, str], bool] = lambda _, __: True
    """Whether its schema goes to the model with this ref. It runs when it is called either way."""
    unconfined_description: str | None = None
    """Takes the place of `description` where the agent's commands are not confined."""
    permission: Callable[[A, ToolContext], Permission | None] = lambda _, __: None
    parameters: Json | None = None
    """A JSON Schema from elsewhere, in the place of the one made from `arguments`."""
    server: str | None = None
    """The MCP server that it comes from."""

    @cached_property
    def unconfined(self) -> "Tool[A]":
        """The tool as it is described to an agent whose commands are not confined."""
        return replace(self, description=self.unconfined_description) if self.unconfined_description else self

    @cached_property
    def schema(self) -> Json:
        parameters = self.parameters
        if parameters is None:
            parameters = self.arguments.model_json_schema(schema_generator=PlainSchema)
            parameters.pop("title", None)
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}

    @cached_property
    def schema_tokens(self) -> int:
        return tokens.count(json.dumps(self.schema, ensure_ascii=False))


class PlainSchema(GenerateJsonSchema):
    """Leaves out titles, defaults and null alternatives: they cost tokens, and some providers refuse them."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])
