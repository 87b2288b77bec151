"""Collects the files that go with a turn's answer, and with the steps of its pipeline."""

import asyncio
from collections.abc import Sequence

from clawbus_common.access.device_chats import DEVICE_CHANNEL, language_at
from clawbus_common.config.disk_reserve import require_room
from clawbus_common.contracts.devices import FileToSave
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import OWNER
from clawbus_common.events.channel import SentFile
from clawbus_common.events.files import FilesCollected, FilesRequested
from clawbus_common.events.messages import DelegatedTask, WorkReport
from clawbus_common.history import task_results
from clawbus_common.home.files import Folders
from clawbus_common.runtime.reply_files import is_for_chat, kind_of
from clawbus_common.text.i18n import in_language, tr
from clawbus_runner.context.turn_context import TurnContext
from clawbus_runner.core.delegation import pipelines
from clawbus_runner.core.state import Turn
from clawbus_runner.tools import desktop
from clawbus_runner.tools.builtin.message import LARGEST_FILE
from clawbus_runner.tools.outgoing import check_may_read, check_not_quoted
from clawbus_runner.workspace.handover import Limits, OutgoingFile, hand_over, names_of, read_outgoing

IN_A_CHAT = Limits(files=20, largest=LARGEST_FILE)
MOST_EXPLAINED = 5
LONGEST_SHOWN_PATH = 200


class ReplyFiles:
    """Reads one turn's files. What cannot be sent becomes a sentence, and never fails the turn."""

    def __init__(self, context: TurnContext, turn: Turn, folders: Folders) -> None:
        self._context = context
        self._scope = context.scope
        self._turn = turn
        self._folders = folders
        self._unsent: list[str] = []

    async def collect(self, request: FilesRequested) -> FilesCollected:
        message = self._turn.message
        if isinstance(message, DelegatedTask):
            with in_language("en"):
                files = await self._read(request.paths or await self._results(), Limits(), request.paths)
                paths = await self._hand_over(files, message.reply_to.chat)
            return FilesCollected(request=request.id, handed_over=tuple(paths), unsent=tuple(self._unsent))
        channel = self._scope.reply_to.channel
        with in_language(message.language):
            is_chat = is_for_chat(channel)
            files = await self._read(request.paths, IN_A_CHAT if is_chat else Limits(), request.paths)
            sent: list[SentFile] = []
            for name, file in zip(names_of(files), files, strict=True):
                try:
                    if is_chat and not file.data:
                        raise ClawbusError(tr("it is empty"))
                    sent.append(await self._store(name, file, as_voice=request.as_voice))
                except ClawbusError as error:
                    self._explain(name, error)
            if channel == DEVICE_CHANNEL:
                receipts = await self._save_on_desktop(sent)
                return FilesCollected(request=request.id, receipts=receipts, unsent=tuple(self._unsent))
        return FilesCollected(request=request.id, files=tuple(sent), unsent=tuple(self._unsent))

    async def _save_on_desktop(self, files: Sequence[SentFile]) -> tuple[str, ...]:
        """Returns the first few files' receipts, since they are read aloud."""
        scope, receipts = self._scope, list[str]()
        language = language_at(self._context.config, scope.reply_to.chat, self._turn.message.text)
        for file in files:
            try:
                if scope.audience != OWNER:
                    raise ClawbusError(tr("this device is not the owner's"))
                saved = await desktop.save_file(
                    self._context.resources.log, FileToSave(name=file.name, blob=file.blob)
                )
                receipts.append(desktop.receipt_for(saved, language))
            except ClawbusError as error:
                self._explain(file.name, error)
        return tuple(receipts[:MOST_EXPLAINED])

    async def for_step(self, task: DelegatedTask) -> DelegatedTask:
        """Returns a pipeline's step with its own copies of the files, which its text then names."""
        with in_language("en"):
            files = await self._read(pipelines.files_for_step(self._context.state, self._turn), Limits(), ())
            paths = await self._hand_over(files, task.session_key)
        # The notes on attachments say where the pipeline's own session saved them.
        text = task.text
        for file, path in zip(files, paths, strict=False):
            text = text.replace(f"saved as {file.inside}", f"saved as {path}")
        text = "\n\n".join((text, *self._unsent))
        return pipelines.as_sent(self._turn, task.model_copy(update={"text": text}), paths)

    async def _results(self) -> list[str]:
        """Returns the paths of what the work has plainly made."""
        scope, asked = self._scope, self._turn.messages[0]
        activity = await task_results.activity_for(
            self._context.resources.log, scope.session_key, asked.origin.cause, asked.seq
        )
        results = await asyncio.to_thread(task_results.plain_results, scope.config, activity)
        if len(results) <= task_results.MOST_FILES:
            return [str(result.path) for result in results]
        self._unsent.append(f"[Clawbus] It made {len(results)} files and named none, so none came with this.")
        return []

    async def _read(self, paths: Sequence[str], limits: Limits, named: Sequence[str]) -> list[OutgoingFile]:
        state, turn, files = self._context.state, self._turn, list[OutgoingFile]()
        for path in paths:
            try:
                found = await asyncio.to_thread(read_outgoing, self._folders, path, files, limits)
                for file in found if named and not turn.message.pipeline else ():
                    check_may_read(state, turn, file)
                    check_not_quoted(state, turn, path, file)
                files += found
            except ClawbusError as error:
                self._explain(path, error)
        return files

    async def _hand_over(self, files: list[OutgoingFile], recipient: str) -> list[str]:
        scope = self._scope
        try:
            return await asyncio.to_thread(
                hand_over, scope.config, files, scope.session_key, recipient, scope.audience
            )
        except (ClawbusError, OSError) as error:
            self._explain(", ".join(names_of(files)), error)
            return []

    async def _store(self, name: str, file: OutgoingFile, *, as_voice: bool) -> SentFile:
        require_room(self._scope.config, len(file.data))
        reports = (
            entry.event for entry in self._context.state.history if isinstance(entry.event, WorkReport)
        )
        lenders = [lender for report in reports if file.inside in report.files for lender in report.borrowed]
        blob = await self._context.resources.log.blobs.put(
            subjects.session(self._scope.session_key), file.data, (*lenders, *self._turn.progress.sources)
        )
        kind = kind_of(name, len(file.data), as_voice=as_voice)
        return SentFile(kind=kind, name=name, blob=blob, path=str(file.real))

    def _explain(self, path: str, error: Exception) -> None:
        if len(self._unsent) < MOST_EXPLAINED:
            cause = str(error).rstrip(".。")
            self._unsent.append(
                tr("I did not send {path}: {cause}.", path=path[:LONGEST_SHOWN_PATH], cause=cause)
            )
        elif len(self._unsent) == MOST_EXPLAINED:
            self._unsent.append(tr("More files could not be sent."))
