"""The chat's prompt, and answers drawn as they are written."""

import asyncio
import signal
from functools import partial

from prompt_toolkit import PromptSession
from prompt_toolkit.application import run_in_terminal
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.history import InMemoryHistory
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.markdown import Markdown
from rich.spinner import Spinner
from rich.text import Text

from clawbus.chat.conversation import Conversation
from clawbus.output import harmless
from clawbus_common.bus.cancellation import stop
from clawbus_common.bus.progress import Progress
from clawbus_common.errors import ClawbusError
from clawbus_common.events.approval_answers import verdict_in
from clawbus_common.events.channel import ReplyReady
from clawbus_common.text.i18n import tr
from clawbus_common.text.slash_commands import COMMANDS

VERDICT_KEYS = {"o": "once", "t": "task", "a": "always"}


async def converse(conversation: Conversation) -> None:
    """Runs the interactive prompt until the user leaves."""
    console = Console(markup=False, highlight=False)
    commands = WordCompleter([f"/{name}" for name in COMMANDS], sentence=True)
    history = InMemoryHistory(await conversation.earlier_lines())
    prompt = PromptSession[str]("> ", history=history, completer=commands, complete_while_typing=False)
    console.print(
        tr(
            "Talking in {key}. /help lists commands, Ctrl-C stops a turn, Ctrl-D leaves.",
            key=conversation.key,
        ),
        style="dim",
    )
    showing = asyncio.create_task(_show_unasked(console, conversation))
    try:
        await _take_turns(console, conversation, prompt)
    finally:
        await stop(showing)


async def _show_unasked(console: Console, conversation: Conversation) -> None:
    """Prints what arrives by itself above the prompt, which keeps what has been typed."""
    async for text in conversation.unasked():
        await run_in_terminal(partial(console.print, Markdown(harmless(text), hyperlinks=False)))


async def _take_turns(console: Console, conversation: Conversation, prompt: PromptSession[str]) -> None:
    while True:
        try:
            text = await prompt.prompt_async()
            while text.strip():
                reply = await _show_turn(console, conversation, text)
                text = f"/approve {reply.approval} {await _ask_verdict()}" if reply.approval else ""
        except KeyboardInterrupt:
            continue
        except ClawbusError as error:
            console.print(str(error), style="red")
        except EOFError:
            return


async def _ask_verdict() -> str:
    try:
        answer = await PromptSession[str]().prompt_async(
            tr("Allow it? [y]es, [o]nce, for this [t]ask, [a]lways, or [N]o: ")
        )
    except (KeyboardInterrupt, EOFError):
        return "deny"
    word = answer.strip().lower()
    return VERDICT_KEYS.get(word) or verdict_in(word) or "deny"


class TurnView:
    """Draws what is still changing in a turn: the draft answer and the running tools. What has ended is printed for
    good.
    """

    def __init__(self, console: Console) -> None:
        self._console = console
        self._draft: list[str] = []
        self._running: dict[str, str] = {}
        self._spinner = Spinner("dots")
        self.remarks: set[str] = set()

    def update(self, progress: Progress) -> None:
        text = harmless(progress.text)
        if progress.kind == "text":
            self._draft.append(text)
            return
        if progress.kind != "note":
            self._draft = []
        if progress.kind == "remark":
            self.remarks.add(progress.text)
            self._console.print(Markdown(text, hyperlinks=False))
        elif progress.kind == "note":
            self._running[progress.key] = text
            if progress.done:
                self._console.print(self._running.pop(progress.key), style="dim")

    def render(self) -> RenderableType:
        if self._draft:
            lines = "".join(self._draft).splitlines()
            return Markdown("\n".join(lines[-self._console.height + 2 :]), hyperlinks=False)
        return Group(*(Text(line, style="dim") for line in list(self._running.values())), self._spinner)


async def _show_turn(console: Console, conversation: Conversation, text: str) -> ReplyReady:
    view, loop = TurnView(console), asyncio.get_running_loop()
    turn = asyncio.create_task(conversation.say(text, view.update))
    stops: list[asyncio.Task[ReplyReady]] = []

    def interrupt() -> None:
        # A second Ctrl-C gives up waiting, in case the gateway is gone.
        if stops:
            turn.cancel()
        stops.append(asyncio.create_task(conversation.say("/stop")))

    loop.add_signal_handler(signal.SIGINT, interrupt)
    try:
        with Live(console=console, transient=True, get_renderable=view.render, refresh_per_second=12):
            await asyncio.wait([turn])
    finally:
        loop.remove_signal_handler(signal.SIGINT)
        for stopping in stops:
            stopping.cancel()
    if turn.cancelled():
        raise ClawbusError(tr("The gateway did not confirm the stop."))
    reply = turn.result()
    rest = harmless(reply.without(view.remarks))
    if reply.failure:
        console.print(rest, style="dim" if reply.failure == "stopped" else "red")
    elif rest:
        console.print(Markdown(rest, hyperlinks=False))
    conversation.mention_model(reply)
    return reply
