"""What channels put on `in.*`, and what they take from `out.*`."""

from collections.abc import Container
from datetime import datetime
from typing import Literal

from pydantic import JsonValue

from clawbus_common.events.base import Address, Frozen, Sender, Usage

LONGEST_TEXT = 1_000_000
AGENT_CHANNEL = "agent"
TERMINAL_CHANNEL = "cli"
TASK_CHANNEL = "task"


class Occasion(Frozen):
    """What set off a turn that no person's message did."""

    kind: Literal["job", "heartbeat", "hook"]
    chat: Address | None = None
    """Where its result goes."""
    isolated: bool = True
    tools: tuple[str, ...] | None = None
    """When set, it has only these of the agent's tools."""


class Exchange(Frozen):
    """A question and its answer, as a caller has them. Either may be empty."""

    question: str
    answer: str = ""
    stopped: bool = False


Remarks = Literal["all", "substance", "after", "none"]
"""What a caller who takes one answer gets of the text that the model wrote beside its tool calls.

`substance` leaves out narration. `after` does too, and puts the rest after the last step's text.
"""


class TurnOptions(Frozen):
    """What a caller asks of one turn."""

    model: str | None = None
    fallbacks: tuple[str, ...] = ()
    instructions: str | None = None
    live: bool = False
    """Someone is watching, so stream the answer as it is written."""
    unattended: bool = False
    """The caller cannot answer a question."""
    occasion: Occasion | None = None
    earlier: tuple[Exchange, ...] | None = None
    """The conversation that the message goes on from. When unset, that is the session's own."""
    remarks: Remarks = "all"
    wants_results: bool = False
    """If the answer names no file, the caller gets those that the work has plainly made."""


class Attachment(Frozen):
    """A file that came with a message. The channel only fetches it; the runner reads it."""

    kind: Literal["picture", "voice", "file"]
    name: str
    """As its sender gave it, so never a path."""
    media_type: str = "application/octet-stream"
    seconds: float | None = None
    blob: str | None = None
    """Owned by the subject that the event is on."""
    problem: str | None = None
    """Why there is no blob."""
    earlier: bool = False
    """It came with one of the earlier exchanges, so the session may have read it already."""


class OverheardLine(Frozen):
    """Something said in a group that asked for no turn."""

    time: datetime
    sender: str
    name: str
    text: str


class MessageReceived(Frozen):
    """A message as it arrived, before the router has given it a session."""

    type: Literal["message.received"] = "message.received"
    id: str
    """Comes from the channel and is the same each time that the message arrives."""
    native_id: str | None = None
    """The chat's own name for the message, by which a reply can quote it."""
    address: Address
    chat_kind: Literal["direct", "group"] = "direct"
    sender: Sender
    text: str
    quoted: str | None = None
    """What the message replies to, marked as a quotation. It is no part of a command or a mention."""
    attachments: tuple[Attachment, ...] = ()
    mentioned: bool = False
    overheard: tuple[OverheardLine, ...] = ()
    """What was said in the group since its last turn."""
    agent_id: str | None = None
    """Set only by channels that check the owner's credential, as is `session_key`. Else the router chooses."""
    session_key: str | None = None
    options: TurnOptions = TurnOptions()
    continues: bool = False
    """Its caller counts on the session's history, so no reset rule applies."""
    cancels: str | None = None
    """Ends the work on the message with this id. `text` begins as that one's did, so both go the same way."""
    details: dict[str, JsonValue] = {}  # noqa: RUF012 - pydantic copies defaults
    """What the channel needs to describe the request later. No session sees it."""

    @property
    def overheard_id(self) -> str:
        """The id under which a session takes `overheard`."""
        return f"{self.id}:overheard"


Failure = Literal["refused", "model", "limit", "crash", "stopped", "budget"]
FileKind = Literal["photo", "voice", "audio", "video", "document"]


class SentFile(Frozen):
    """A file that goes out with a reply."""

    kind: FileKind
    name: str
    blob: str
    """Owned by the session that sent it."""
    path: str | None = None
    """Where it lies on the gateway's machine."""


class BackgroundCommand(Frozen):
    """A shell command that goes on after its tool call."""

    id: str
    session_key: str
    """The session that started it."""


class ReplyReady(Frozen):
    """A reply that a channel is to deliver."""

    type: Literal["reply.ready"] = "reply.ready"
    id: str
    to: Address
    in_reply_to: tuple[str, ...]
    text: str
    failure: Failure | None = None
    """When set, `text` says why there is no answer."""
    session_key: str | None = None
    model: str | None = None
    usage: Usage = Usage()
    approval: str | None = None
    """When set, `text` is a question, and `/approve` with this code answers it."""
    file: SentFile | None = None
    files: tuple[SentFile, ...] = ()
    """The files that an answer names. A chat's channel gets each as the `file` of a reply of its own."""
    unsent: tuple[str, ...] = ()
    """The paragraphs of `text` that say why a named file is not among `files`."""
    borrowed: tuple[str, ...] = ()
    """The subjects of other sessions whose text this holds."""
    remarks: tuple[str, ...] = ()
    """The paragraphs of `text` that the model wrote on the way, which a caller may have watched being written."""
    quiet: bool = False
    """It only says what the agent is doing, and is not worth a notification."""

    def without(self, shown: Container[str]) -> str:
        """The text, less the remarks that have been shown already."""
        text = f"\n\n{self.text}\n\n"
        for remark in self.remarks:
            if remark in shown:
                text = text.replace(f"\n\n{remark}\n\n", "\n\n", 1)
        return text[2:-2]


ChannelEvent = MessageReceived | ReplyReady
