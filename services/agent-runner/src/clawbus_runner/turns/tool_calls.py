"""Runs one tool call: checks it, asks the owner where it must, and shows the user how it goes."""

import asyncio
import json
import logging
from difflib import get_close_matches
from typing import Any

from clawbus_common.bus.consumer import LeaseLost
from clawbus_common.bus.log import BUS_ERRORS
from clawbus_common.bus.progress import Progress
from clawbus_common.config.editing import editing
from clawbus_common.errors import ClawbusError, cause_of
from clawbus_common.events import subjects
from clawbus_common.events.grants import Grant
from clawbus_common.events.messages import delegation_of
from clawbus_common.events.session import Image, ToolFinished
from clawbus_common.events.steering import ApprovalNeeded
from clawbus_common.events.work import WorkBegan
from clawbus_common.runtime import images
from clawbus_common.runtime.service import Service
from clawbus_common.runtime.tracing import mark_failed
from clawbus_common.text.i18n import in_language
from clawbus_runner.context.turn_context import TurnContext
from clawbus_runner.core import tokens
from clawbus_runner.core.approvals import saved_grants
from clawbus_runner.core.prompt import largest_share, room_for
from clawbus_runner.core.state import Turn
from clawbus_runner.core.tool_results import call_of, finished
from clawbus_runner.sandbox.grants import as_config
from clawbus_runner.tools.tool import Output, Permission, Tool, ToolContext, ToolError
from clawbus_runner.tools.validation.arguments import arguments_for
from clawbus_runner.turns.asking import Asking
from clawbus_runner.turns.attribution import attributing_changes
from clawbus_runner.turns.runner import Claim
from clawbus_runner.turns.task_access import folders_with, make_missing

logger = logging.getLogger(__name__)

LONGEST_RESULT_TOKENS = 16_000
NOTE_TAKING = ("read", "write", "edit", "apply_patch", "memory_search", "memory_get")
NAME_WHAT_THEY_IGNORE = ("write", "edit", "apply_patch", "exec")
MOST_IMAGES = 4
LONGEST_TOKEN = 8
"""In characters, as they are counted here."""
LINE_WIDTH = {"on": 80, "full": 400}


class ToolCallRun:
    """One attempt at one of a model's tool calls."""

    def __init__(self, service: Service, context: TurnContext, turn: Turn, call_id: str) -> None:
        self._service = service
        self._context = context
        self._turn = turn
        self._call = call_of(context.state, call_id)
        self._remark = ""

    async def run(self, claim: Claim) -> ToolFinished | ApprovalNeeded | WorkBegan:
        """Returns the call's result, the question for the owner, or the work that it has delegated."""
        # The model reads the result, so errors that are otherwise translated stay English.
        with in_language("en"):
            return await self._run(claim)

    async def _run(self, claim: Claim) -> ToolFinished | ApprovalNeeded | WorkBegan:
        try:
            tool, arguments = await self._check()

            def check(approved: tuple[Grant, ...]) -> tuple[ToolContext, Permission | None]:
                context = self._tool_context(approved)
                return context, tool.permission(arguments, context)

            context = await Asking(self._context, self._turn, self._call.id).clear(check)
            if isinstance(context, ApprovalNeeded):
                return context
        except ClawbusError as error:
            return await self._finish(Output(f"Error: {error}", failed=True))
        if tool.side_effects:
            await claim()
        await self._show("…")
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool.name,
            "gen_ai.tool.call.id": self._call.id,
            "gen_ai.tool.type": "function",
        }
        with self._service.tracer.span(
            f"execute_tool {tool.name}", self._turn.origin.trace, attributes
        ) as span:
            try:
                await self._apply_approval(tool)
                async with attributing_changes(tool.name, arguments, context):
                    result = await tool.run(arguments, context)
                output = Output(result) if isinstance(result, str) else result
            except LeaseLost:
                raise
            except Exception as error:
                if not isinstance(error, (ClawbusError, *BUS_ERRORS)):
                    logger.exception("The tool %s failed", tool.name)
                output = Output(f"Error: {cause_of(error)}", failed=True)
            if output.failed:
                mark_failed(span, "tool_error")
        if output.delegated:
            await self._show("✓", output.text)
            return output.delegated
        return await self._finish(output)

    async def _check(self) -> tuple[Tool[Any], Any]:
        """Returns the tool and its checked arguments, or raises the error that the model gets."""
        call, tools = self._call, await self._context.tools()
        # First, since a call that could not be read may have no name.
        if call.problem:
            raise ToolError(call.problem)
        if call.name not in tools:
            guess = "".join(f" Did you mean {name}?" for name in get_close_matches(call.name, tools, n=1))
            raise ToolError(
                f"There is no tool {call.name!r} here.{guess} The tools are: {', '.join(tools) or 'none'}."
            )
        # This step leaves the history, so the model would later do again whatever else it did in it.
        if self._turn.compacting.flushing and call.name not in NOTE_TAKING:
            raise ToolError("In this step you can only save notes. Carry on with the task afterwards.")
        arguments, ignored = arguments_for(tools[call.name], call.arguments)
        if ignored and call.name in NAME_WHAT_THEY_IGNORE:
            self._remark = f"\n[{call.name} has no such arguments, and ignored: {', '.join(ignored)[:200]}.]"
        return tools[call.name], arguments

    def _tool_context(self, approved: tuple[Grant, ...]) -> ToolContext:
        context = self._context
        return ToolContext(
            **vars(context.scope),
            folders=folders_with(context, approved),
            log=self._service.log,
            origin=self._turn.origin,
            call_id=self._call.id,
            grants=approved,
            state=context.state,
            most_tokens=self._most_tokens(),
        )

    def _most_tokens(self) -> int:
        state, response = self._context.state, self._turn.response
        assert state.settings and response
        model = next(model for model in state.settings.models if model.ref == response.model)
        return max(min(LONGEST_RESULT_TOKENS, room_for(state, model) // 4), 200)

    async def _apply_approval(self, tool: Tool[Any]) -> None:
        """Makes the folders that the owner has granted to this call, and saves the grant if they said `always`."""
        scope = self._context.scope
        if not (approval := self._turn.approvals.get(self._call.id)):
            return
        needed = approval.needed

        def save() -> None:
            with editing(scope.config.home) as edit:
                for grant in saved_grants(needed.grant, shared=needed.shared):
                    edit.append(
                        (*edit.agent_key(scope.agent.id), "tools", "exec", "grants"), as_config(grant)
                    )

        if tool.side_effects:
            await asyncio.to_thread(make_missing, needed.grant)
        if approval.verdict == "always":
            await asyncio.to_thread(save)

    async def _finish(self, output: Output) -> ToolFinished:
        log, text, pictures = self._service.log, output.text, []
        for data in output.images[:MOST_IMAGES]:
            try:
                data, media_type = await asyncio.to_thread(images.for_model, data)
                blob = await log.blobs.put(subjects.session(self._context.scope.session_key), data)
                pictures.append(Image(blob=blob, media_type=media_type))
            except ClawbusError as error:
                text += f"\n{error}"
        if len(output.images) > MOST_IMAGES:
            text += f"\n[Only the first {MOST_IMAGES} of {len(output.images)} pictures are shown.]"
        text = self._fitted([text, output.data]) + self._remark
        await self._show("✗" if output.failed else "✓", text, failed=output.failed)
        result = finished(self._context.state, self._call.id, "error" if output.failed else "ok", text)
        details = {
            "images": tuple(pictures),
            "began": tuple(output.began.items()),
            "ended": output.ended,
            "borrowed": output.borrowed,
            "kills": output.kills,
        }
        return result.model_copy(update=details)

    def _fitted(self, parts: list[str]) -> str:
        # Redacted before the cut, which could leave half a secret.
        parts = [self._service.config.redactor.text(part) for part in parts if part]
        room = self._most_tokens()
        if len(parts) > 1:
            room = largest_share([tokens.count(part[: room * LONGEST_TOKEN]) for part in parts], room - 1)
        return "\n".join(tokens.shorten(part, room) for part in parts)

    async def _show(self, mark: str, result: str | None = None, *, failed: bool = False) -> None:
        """Sends a line of progress to the chat, if `/verbose` is on."""
        context, message, call = self._context, self._turn.message, self._call
        verbose = context.state.preferences.verbose or context.config.agents.defaults.verbose_default
        if verbose == "off" or self._turn.compacting.flushing:
            return
        shown = self._service.config.redactor.text(call.arguments)
        arguments = self._service.config.redactor.value(json.loads(call.arguments))
        subject = next(
            (
                arguments[key]
                for key in ("command", "path", "url", "query", "agentId", "action", "name")
                if key in arguments
            ),
            "",
        )
        line = f"{mark} {call.name} {_clipped(shown if verbose == 'full' else str(subject), verbose)}".strip()
        if result and (failed or verbose == "full"):
            line += f" → {_clipped(result, verbose)}"
        to, cause, key = message.reply_to, message.id, call.id
        if above := delegation_of(message):
            to, cause, key = above.root_chat, above.root_message, f"{message.id}.{call.id}"
            line = line.replace(" ", f" {message.agent_id}: ", 1)
        note = Progress(to=to, cause=cause, kind="note", text=line, key=key, done=result is not None)
        await note.publish(self._service.log, self._turn.origin)


def _clipped(text: str, verbose: str) -> str:
    line = " ".join(text[:2000].split())
    return line if len(line) <= LINE_WIDTH[verbose] else line[: LINE_WIDTH[verbose] - 1] + "…"
