"""Puts a call's request for approval to the owner, where the task began and one request at a time."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from clawbus_common.access.device_chats import DEVICE_CHANNEL
from clawbus_common.bus.log import Conflict
from clawbus_common.events import subjects
from clawbus_common.events.base import Address
from clawbus_common.events.grants import Grant, QuestionReserved
from clawbus_common.events.messages import AnyInput, DelegatedTask
from clawbus_common.events.steering import ApprovalFiled, ApprovalNeeded
from clawbus_common.text.i18n import in_language
from clawbus_runner.context.turn_context import TurnContext
from clawbus_runner.core.approvals import grant_for_call, saved_grants
from clawbus_runner.core.state import Turn
from clawbus_runner.sandbox.grants import as_config
from clawbus_runner.team.task_grants import TaskGrants, read_task
from clawbus_runner.tools.tool import Permission, ToolContext, ToolError
from clawbus_runner.turns.question_text import spoken_question, written_question
from clawbus_runner.turns.task_sessions import TaskSessions

APPROVAL_SECONDS = 1800
LONGEST_APPROVED_COMMAND = 3000
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.05, 1.0

Check = Callable[[tuple[Grant, ...]], tuple[ToolContext, Permission | None]]
"""Returns a call's context with these grants, and what the call still lacks in it."""


class Asking:
    """Gets one tool call the grants that it needs."""

    def __init__(self, context: TurnContext, turn: Turn, call_id: str) -> None:
        self._context = context
        self._turn = turn
        self._call_id = call_id
        self._log = context.resources.log
        self._sessions = TaskSessions(self._log, turn.origin.cause)

    async def clear(self, check: Check) -> ToolContext | ApprovalNeeded:
        """Returns the context in which the call may run, or else the question for the owner.

        While another session of the task has a question open, this waits, since that answer may cover it too.
        """
        cause, pause = self._turn.origin.cause, FIRST_PAUSE_SECONDS
        is_owner = self._context.scope.audience.kind == "owner"
        while True:
            task = await read_task(self._log, cause) if is_owner else TaskGrants()
            context, permission = check((*task.grants, *grant_for_call(self._turn, self._call_id)))
            if permission is None:
                return context
            with suppress(Conflict):
                if question := await self._ask(permission, task):
                    return question
                await asyncio.sleep(pause)
                pause = min(pause * 1.5, LONGEST_PAUSE_SECONDS)

    async def _ask(self, permission: Permission, task: TaskGrants) -> ApprovalNeeded | None:
        """Files the request and returns its question, or None if it is too soon to ask."""
        turn, key = self._turn, self._context.scope.session_key
        if self._call_id in turn.approvals:
            raise ToolError("What this call needs has changed since the owner approved it. Ask again.")
        if len(permission.command) > LONGEST_APPROVED_COMMAND:
            raise ToolError("This command is too long for the owner to check. Make it shorter.")
        if task.asker and task.asker.session_key != key and await self._sessions.is_asking(task.asker):
            return None
        caller: AnyInput | None = turn.message
        if isinstance(turn.message, DelegatedTask):
            caller, root = await self._sessions.first_caller(turn.message) or (None, None)
            if root and root.command:
                # It may be an `/approve` whose sender is about to become the caller.
                return None
        needed, filed = self._addressed(
            permission, caller if caller and _can_answer(caller, permission) else None
        )
        reserved = QuestionReserved(session_key=key, request=self._call_id)
        await self._log.append(subjects.grants(turn.origin.cause), reserved, turn.origin, after=task.head)
        await self._log.append(subjects.approval(needed.code), filed, turn.origin, key=needed.code)
        return needed

    def _addressed(
        self, permission: Permission, caller: AnyInput | None
    ) -> tuple[ApprovalNeeded, ApprovalFiled]:
        """Words the question for the task's caller or, with none to ask, for the owner's chat."""
        config, scope = self._context.config, self._context.scope
        code = subjects.token(f"{scope.session_key} {self._turn.origin.cause} {self._call_id}")[:8]
        seconds = (
            scope.agent.tools.exec.approval_seconds or config.tools.exec.approval_seconds or APPROVAL_SECONDS
        )
        chat = caller.reply_to if caller else self._owners_chat(permission)
        is_own = caller is self._turn.message
        # Such a caller takes one answer, so the question has to be that answer.
        waiting = caller if caller and not is_own and caller.queue_mode is None else None
        word = spoken_question if chat.channel == DEVICE_CHANNEL else written_question
        with in_language(config.language):
            question = word(scope.agent.id, permission, code, seconds)
        needed = ApprovalNeeded(
            request=self._call_id,
            code=code,
            grant=permission.grant,
            shared=permission.shared,
            question=question,
            expires=datetime.now(UTC) + timedelta(seconds=seconds),
            ask_at=None if is_own else chat,
            in_reply_to=(waiting.id,) if waiting else (),
        )
        via = (waiting.agent_id, waiting.session_key) if waiting else None
        return needed, ApprovalFiled(session_key=scope.session_key, agent_id=scope.agent.id, via=via)

    def _owners_chat(self, permission: Permission) -> Address:
        if chat := self._context.config.owners_chat(self._context.scope.agent.id):
            return chat
        grants = saved_grants(permission.grant, shared=permission.shared)
        spelling = ", ".join(json.dumps(as_config(grant), ensure_ascii=False) for grant in grants)
        raise ToolError(
            "This reaches outside the workspace, so it needs the owner's approval, and there is no chat in which "
            f"to ask. To allow it, the owner can add this to tools.exec.grants: {spelling}"
        )


def _can_answer(caller: AnyInput, permission: Permission) -> bool:
    """Anyone in the room can say yes to a device, so it is not asked for secrets or to lift confinement."""
    grant = permission.grant
    is_grave = grant.unconfined or grant.git_credentials or grant.env
    return not (caller.options.unattended or (is_grave and caller.reply_to.channel == DEVICE_CHANNEL))
