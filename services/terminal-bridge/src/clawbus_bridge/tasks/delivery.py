"""Takes each task to its end: the turn, the files, Telegram and the receipt.

Every step may run twice. The message is its chat's only one, an identical file counts as saved, and a reply
is looked for before it is sent.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from clawbus_bridge.tasks import output_dirs, receipts
from clawbus_bridge.tasks.calls import OWNER
from clawbus_common.access import session_keys
from clawbus_common.bus.blobs import MissingBlob
from clawbus_common.bus.consumer import Delivery
from clawbus_common.bus.log import Conflict
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.schema import Config
from clawbus_common.errors import ClawbusError
from clawbus_common.events import subjects
from clawbus_common.events.base import Address
from clawbus_common.events.channel import ReplyReady, SentFile
from clawbus_common.events.codec import Record
from clawbus_common.events.tasks import TaskFinished, TaskStarted
from clawbus_common.history import task_results
from clawbus_common.history.task_results import MOST_FILES, SessionActivity
from clawbus_common.runtime.request_reply import ask
from clawbus_common.runtime.service import Service
from clawbus_common.text.i18n import in_language, tr

LARGEST_FILE = 200_000_000
MOST_FILES_ON_TELEGRAM = 10
MOST_BYTES_ON_TELEGRAM = 50_000_000


@dataclass
class DeliveredFiles:
    """What became of a task's files."""

    saved: list[Path] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    for_telegram: list[tuple[str, bytes]] = field(default_factory=list)

    def take(self, config: LiveConfig, folder: str | None, target: Path, data: bytes, *, sent: bool) -> None:
        """Saves one file, and keeps a copy for Telegram unless it was `sent` there already."""
        room = MOST_BYTES_ON_TELEGRAM - sum(len(data) for _, data in self.for_telegram)
        if not sent and 0 < len(data) <= room and len(self.for_telegram) < MOST_FILES_ON_TELEGRAM:
            self.for_telegram.append((target.name, data))
        try:
            if folder:
                self.saved.append(output_dirs.save(config, str(folder / target.parent), target.name, data))
        except ClawbusError as error:
            self.problems.append(str(error))


async def deliver(service: Service, delivery: Delivery) -> None:
    """The consumer's handler: carries out a task that has not ended."""
    record, task = delivery.record, delivery.record.event
    if isinstance(task, TaskStarted) and await service.log.head(record.subject) == record.seq:
        await carry_out(service, record, task)


async def carry_out(service: Service, record: Record, task: TaskStarted) -> None:
    """Runs a task's turn, delivers its files, and records its receipt."""
    log = service.log
    reply = await ask(log, task.message, record.origin, sole=True)
    if reply.failure or not reply.session_key:
        outcome, receipt = DeliveredFiles(), receipts.failure(task.language, reply.text)
    else:
        activity = await task_results.activity_for(log, reply.session_key, record.origin.cause, record.seq)
        named = []
        for file in reply.files:
            # It is missing once the task has been forgotten.
            with suppress(MissingBlob):
                named.append((file, await log.blobs.get(file.blob)))
        with in_language(task.language):
            outcome = await asyncio.to_thread(_save, service.config, task, reply, named, activity)
        limit = service.config.current.terminals.tasks.receipt_bytes
        receipt = receipts.success(task, _answer_in(reply), outcome.saved, outcome.problems, limit)
    # A task that was forgotten meanwhile must leave no new text behind.
    if not await log.holds(record.seq):
        return
    await _send_to_telegram(service, record, task, reply, receipt, outcome)
    end = TaskFinished(
        id=task.id,
        receipt=receipt,
        failed=bool(reply.failure or outcome.problems),
        files=tuple(map(str, outcome.saved)),
        borrowed=reply.borrowed,
    )
    with suppress(Conflict):
        await log.append(record.subject, end, record.origin, after=record.seq)


def _answer_in(reply: ReplyReady) -> str:
    """Returns a reply's text without the sentences on unsent files, which the receipt gives by itself."""
    return reply.text.removesuffix("\n\n".join(reply.unsent))


def _save(
    config: LiveConfig,
    task: TaskStarted,
    reply: ReplyReady,
    named: list[tuple[SentFile, bytes]],
    activity: list[SessionActivity],
) -> DeliveredFiles:
    """Saves the files that a task named, or else those that it plainly made, or else its answer as Markdown."""
    outcome, made = DeliveredFiles(problems=list(reply.unsent)), task_results.plain_results(config, activity)
    sent = {str(product.path) for product in made if product.sent}
    for file, data in named:
        outcome.take(config, task.folder, Path(file.name), data, sent=file.path in sent)
    if reply.files or reply.unsent:
        made = [
            product for product in made if str(product.path) in sent - {file.path for file in reply.files}
        ]
    elif not made and (answer := _answer_in(reply)).strip():
        name = receipts.title(answer, task.message.text).replace("/", " ")
        outcome.take(config, task.folder, Path(f"{name}.md"), f"{answer.strip()}\n".encode(), sent=False)
    targets = map(Path, task_results.relative_names([product.inside for product in made]))
    for count, (product, target) in enumerate(zip(made, targets, strict=True)):
        try:
            if count >= MOST_FILES:
                raise ClawbusError(
                    tr("A task delivers {limit} files. The rest stay in the workspace.", limit=MOST_FILES)
                )
            data = product.folders.read(str(product.path), LARGEST_FILE + 1)
            if len(data) > LARGEST_FILE:
                raise ClawbusError(
                    tr(
                        "{name} is over {limit} MB, and stays in the workspace.",
                        name=target.name,
                        limit=LARGEST_FILE // 10**6,
                    )
                )
            outcome.take(config, task.folder, target, data, sent=product.sent)
        except ClawbusError as error:
            outcome.problems.append(str(error))
    return outcome


async def _send_to_telegram(
    service: Service,
    record: Record,
    task: TaskStarted,
    reply: ReplyReady,
    receipt: str,
    outcome: DeliveredFiles,
) -> None:
    log, key = service.log, reply.session_key
    to = key and _chat_of(service.config.current, task.message.sender.id, session_keys.split(key)[0] or "")
    if not (key and to):
        return
    files: list[SentFile | None] = [
        SentFile(
            kind="document", name=name, blob=await log.blobs.put(subjects.session(key), data, reply.borrowed)
        )
        for name, data in outcome.for_telegram
    ]
    for index, file in enumerate(files or [None]):
        text = "" if index else receipt
        copy = ReplyReady(
            id=f"{task.id}:{index}",
            to=to,
            in_reply_to=(),
            text=text,
            file=file,
            session_key=key,
            borrowed=reply.borrowed,
        )
        await log.send_reply(copy, record.origin, since=record.seq)


def _chat_of(config: Config, sender: str, agent_id: str) -> Address | None:
    """Returns the Telegram chat for a task's copy. Someone else's task goes to them, and not to the owner."""
    if not config.terminals.tasks.telegram:
        return None
    if sender == OWNER:
        return config.owners_chat(agent_id)
    channel, _, chat = sender.partition(":")
    account = config.bot_of(agent_id)
    return Address(channel=channel, account=account, chat=chat) if account and channel == "telegram" else None
