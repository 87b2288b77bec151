"""The events of a turn, on `session.*`: its start, its model calls, its tool calls and its end.

A request has an `id` that comes from its position, such as `t3.s1.c0` for turn 3, step 1, call 0.
Its result names that id as `request`. Code compares ids, and never takes them apart.
"""

from typing import Any, Literal

from clawbus_common.events.base import Frozen, Usage
from clawbus_common.events.channel import BackgroundCommand, ReplyReady

Json = dict[str, Any]
PromptSize = Literal["full", "brief"]
Purpose = Literal["answer", "flush", "summary"]
Outcome = Literal["ok", "error", "unknown", "skipped"]
Thinking = Literal["off", "minimal", "low", "medium", "high", "xhigh"]


class ModelSpec(Frozen):
    """A model and its limits. `ref` is `provider/id`."""

    ref: str
    context_window: int
    max_tokens: int
    prompt_size: PromptSize = "full"
    vision: bool = False


class CompactionSettings(Frozen):
    model: ModelSpec | None = None
    keep_recent_tokens: int
    timeout_seconds: float
    flush: bool


class Settings(Frozen):
    """The part of the config that the core reads."""

    models: tuple[ModelSpec, ...]
    """The primary, then its fallbacks."""
    cheaper: tuple[str, ...] = ()
    """Those among them that may go on when a budget cannot cover the others."""
    max_steps: int
    turn_seconds: float | None = None
    thinking: Thinking | None = None
    history_limit: int | None = None
    compaction: CompactionSettings | None = None
    prune_after_seconds: float | None = None


class Image(Frozen):
    """A picture in the object store."""

    blob: str
    media_type: str


class ToolCall(Frozen):
    id: str
    provider_id: str
    """Goes back to the provider unchanged: Gemini keeps a signature in it."""
    name: str
    arguments: str
    """Always a JSON object, so that the next request is valid."""
    problem: str | None = None
    """Why the call cannot run, if the model's own arguments were not usable."""


class TurnStarted(Frozen):
    """Asks for the turn's context."""

    type: Literal["turn.started"] = "turn.started"
    id: str
    messages: tuple[str, ...]
    fresh: bool = False


class SettingsChanged(Frozen):
    type: Literal["settings.changed"] = "settings.changed"
    settings: Settings


class PromptChanged(Frozen):
    """Records the system prompt and the tool schemas, when they differ from the last ones of this size."""

    type: Literal["prompt.changed"] = "prompt.changed"
    size: PromptSize
    system: str
    tools: tuple[Json, ...]
    sections: tuple[tuple[str, int], ...] = ()
    """What the system prompt is made of: names, and estimated tokens."""
    tool_tokens: int = 0


class ContextLoaded(Frozen):
    """The settings and prompts in the log are now those of the workspace and the config."""

    type: Literal["context.loaded"] = "context.loaded"
    request: str
    problem: str | None = None
    cooling: tuple[str, ...] = ()
    """Models that failed a moment ago, to be tried last."""


class Kept(Frozen):
    """A slice of the previous request's messages."""

    kept: tuple[int, int]


class Referenced(Frozen):
    """The message that an earlier event of the session carries."""

    seq: int
    portable: bool = False
    """Without what only some models understand: reasoning, a provider's ids, the heading."""


class Written(Frozen):
    """A message that stands nowhere else."""

    message: Json


Piece = Kept | Referenced | Written


class ModelRequested(Frozen):
    """Asks for one call to a model. `request_format.py` turns `pieces` into the messages that are sent."""

    type: Literal["model.requested"] = "model.requested"
    id: str
    model: str
    max_tokens: int
    pieces: tuple[Piece, ...]
    tools_seq: int | None = None
    """The `prompt.changed` event whose tools were offered."""
    digest: str
    wait_seconds: float = 0
    thinking: Thinking | None = None
    input_tokens: int = 0
    """Clawbus's own estimate, made before the call."""
    purpose: Purpose = "answer"
    timeout_seconds: float | None = None
    first_kept: int | None = None
    """For a summary: the first event that it does not cover."""


class ModelResponded(Frozen):
    type: Literal["model.responded"] = "model.responded"
    request: str
    model: str
    text: str
    calls: tuple[ToolCall, ...] = ()
    native: Json = {}  # noqa: RUF012 - pydantic copies defaults
    """Reasoning and signatures, which go back to this model alone and are never shown."""
    cut_short: bool = False
    purpose: Purpose = "answer"
    usage: Usage = Usage()


ModelFault = Literal["transient", "unusable", "rejected", "overflow", "budget", "refusal"]
"""`transient` may pass, `unusable` needs the owner (a key, a name), and the others are about this request.

The provider's API `rejected` the request as invalid; a `refusal` is the model's, or its content filter's.
"""


class ModelFailed(Frozen):
    type: Literal["model.failed"] = "model.failed"
    request: str
    model: str
    fault: ModelFault
    reason: str
    retry_after: float | None = None
    usage: Usage = Usage()
    """Set where an answer came and was of no use."""


class ToolRequested(Frozen):
    type: Literal["tool.requested"] = "tool.requested"
    id: str
    name: str


class ToolStarted(Frozen):
    """Only the runner that appends this may run a tool with side effects."""

    type: Literal["tool.started"] = "tool.started"
    request: str
    delivery: int
    """Which delivery of the request that runner held. Whoever holds an earlier one has lost the lease."""


class ToolFinished(Frozen):
    type: Literal["tool.finished"] = "tool.finished"
    request: str
    provider_id: str
    name: str
    outcome: Outcome
    text: str
    images: tuple[Image, ...] = ()
    began: tuple[tuple[str, str], ...] = ()
    """Work that goes on after the call: its id, and a line about it that outlives compaction."""
    ended: tuple[str, ...] = ()
    watched: tuple[str, ...] = ()
    """The background commands among `began` whose ends are to wake the agent."""
    borrowed: tuple[str, ...] = ()
    """The subjects of other sessions whose text this holds. Erasing one of them erases this text too."""
    reports: str | None = None
    """The work whose report this is."""
    kills: tuple[str, ...] = ()
    unrecorded: bool = False
    """A rerun has no recorded result for this call, and ends here."""


class RequestRetried(Frozen):
    """A runner took over a request that another had left without a result."""

    type: Literal["request.retried"] = "request.retried"
    request: str


class RequestAbandoned(Frozen):
    """Every runner that tried this request died."""

    type: Literal["request.abandoned"] = "request.abandoned"
    request: str
    reason: str


class TurnEnded(Frozen):
    """Asks for the reply to be put on `out.*`."""

    type: Literal["turn.ended"] = "turn.ended"
    id: str
    reply: ReplyReady
    held: bool = False
    """The caller takes one answer, and gets it from the turn that follows the delegated work."""
    set_aside: bool = False
    """The turn leaves the prompt, since it would break every later one too."""
    handed_over: tuple[str, ...] = ()
    """For a report: its files, by the paths at which the other session opens them."""
    are_named: bool = False
    """The agent chose those files. Otherwise they are all that it plainly made."""
    commands: tuple[BackgroundCommand, ...] = ()
    """For a report: the background commands whose ends the other session is to wait for."""


class ReplyForwarded(Frozen):
    """The reply is on `out.*`, or the message is in the other session."""

    type: Literal["reply.forwarded"] = "reply.forwarded"
    request: str
