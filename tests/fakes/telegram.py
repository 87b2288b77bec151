"""A strict stand-in for Telegram's Bot API: it refuses what the real one refuses.

The rules for polls and files are those of tdlib/telegram-bot-api 10.0, `Client.cpp`.

async with FakeTelegram() as telegram:
    bot = telegram.add_bot()          # configure it with bot.token and telegram.url
    bot.say(42, "hello")
    assert await bot.texts(42, 1) == ["hi"]
"""

import asyncio
import itertools
import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from urllib.parse import unquote

from aiohttp import web

from tests.fakes.telegram_groups import user
from tests.fakes.telegram_html import shown

LONGEST_TEXT = 4096
LONGEST_CAPTION = 1024
UPLOADS = {"sendPhoto": 10, "sendVoice": 50, "sendAudio": 50, "sendVideo": 50, "sendDocument": 50}
"""The most megabytes that each takes."""
LARGEST_BATCH = 100
LARGEST_ANSWER = 2**22
LONGEST_MARKUP = 32_768
LONGEST_POLL = 50
LARGEST_DOWNLOAD = 20 * 1024 * 1024
PATIENCE = 60
ONLY_IF_ASKED_FOR = {"chat_member", "message_reaction", "message_reaction_count"}
CONFLICT = "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running"


def units(text):
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


class ApiError(Exception):
    def __init__(self, status, description, **parameters):
        self.status, self.description, self.parameters = status, description, parameters

    def response(self):
        body = {"ok": False, "error_code": self.status, "description": self.description}
        extra = {"parameters": self.parameters} if self.parameters else {}
        return web.json_response(body | extra, status=self.status)


@dataclass
class Call:
    method: str
    params: dict
    time: float = field(default_factory=time.time)

    @property
    def chat(self):
        return int(self.params["chat_id"]) if "chat_id" in self.params else None


@dataclass(frozen=True)
class Sent:
    chat: int
    thread: int | None
    text: str
    silent: bool = False
    html: str | None = field(default=None, compare=False)
    buttons: dict = field(default_factory=dict, compare=False)
    """Each label with its data."""
    file: tuple | None = None
    """Kind, name and bytes."""
    time: float = field(default_factory=time.time, compare=False)


@dataclass
class Hook:
    """Takes over the next `times` calls that match. `times=None` means until `lift`."""

    method: str
    chat: int | None
    when: object
    times: int | None
    act: object = None
    calls: list = field(default_factory=list)
    lifted: asyncio.Event = field(default_factory=asyncio.Event)

    def matches(self, call):
        spent = self.lifted.is_set() or len(self.calls) == self.times
        fits = call.method == self.method and self.chat in (None, call.chat)
        return not spent and fits and (self.when is None or self.when(call))

    def lift(self):
        self.lifted.set()


class FakeBot:
    def __init__(self, telegram, bot_id, next_update_id):
        self.id = bot_id
        self.token = f"{bot_id}:fake-secret-of-{bot_id}"
        self.username = f"claw{bot_id}_bot"
        self.user = {"id": bot_id, "is_bot": True, "first_name": "Claw", "username": self.username}
        self.next_update_id = next_update_id
        self.unconfirmed = []
        self.fetched = []
        self.calls = []
        self.sent = []
        """The messages that rang. Silent ones are in `statuses`."""
        self.messages = {}
        """All that the chats show now, by id."""
        self.files = {}
        """What people have attached, by id."""
        self.groups = {}
        """Those whose members are known, by id. See `FakeGroup`."""
        self.drafts = []
        self.menus = {}
        """By language, with "" for all others."""
        self.conflicts = 0
        self.local_folder = None
        """Set it to act as a server that runs with `--local`."""
        self._last_poll = (None, 0.0)
        self._allowed_updates = []
        self.until = telegram.until
        self._changed = telegram.changed
        self._topics = {}
        self._hooks = []
        self._poll = None
        self._message_ids = itertools.count(1)

    # What people do.

    def say(self, chat, text=None, *, sender=None, topic=None, **fields):
        """A message in a chat, which is a group if its id is negative. Returns the update."""
        kind = "private" if chat > 0 else "supergroup"
        person = sender or chat
        message = {
            "message_id": next(self._message_ids),
            "date": int(time.time()),
            "chat": {"id": chat, "type": kind},
            "from": {"id": person, "is_bot": False, "first_name": f"User{person}"},
        }
        if text is not None:
            message |= {"text": text, **_entities(text)}
        self.meet(chat)
        if topic:
            self._topics[chat].add(topic)
            message |= {"message_thread_id": topic, "is_topic_message": True}
        return self.push({"message": message | fields})

    def press(self, message_id, label, *, sender):
        sent = self.messages[message_id]
        (data,) = [data for text, data in sent.buttons.items() if text.startswith(label)]
        topic = {"message_thread_id": sent.thread, "is_topic_message": True} if sent.thread else {}
        press = {
            "id": f"{self.id}{self.next_update_id}",
            "from": {"id": sender, "is_bot": False, "first_name": f"User{sender}"},
            "chat_instance": str(sent.chat),
            "message": self._show(message_id, sent) | topic,
            "data": data,
        }
        return self.push({"callback_query": press})

    def push(self, update):
        """Queues any update. One that has its `update_id` already is a repeat."""
        if "update_id" not in update:
            update = {"update_id": self.next_update_id, **update}
            self.next_update_id += 1
        allowed = self._allowed_updates or update.keys() - ONLY_IF_ASKED_FOR
        if (update.keys() - {"update_id"}) & set(allowed):
            self.unconfirmed.append(update)
        self._changed()
        return update

    def meet(self, chat):
        """A bot can write only to chats that it knows."""
        self._topics.setdefault(chat, set())

    # What a test waits for.

    def sent_to(self, chat):
        return [sent for sent in self.sent if sent.chat == chat]

    def statuses(self, chat):
        return [sent for sent in self.messages.values() if sent.chat == chat and sent.silent]

    async def texts(self, chat, count):
        """All that the chat has got, once that is at least `count` messages."""
        await self.until(lambda: len(self.sent_to(chat)) >= count)
        return [sent.text for sent in self.sent_to(chat)]

    async def confirmed(self):
        await self.until(lambda: not self.unconfirmed)

    async def polling(self):
        await self.until(lambda: self._poll is not None)

    async def idle(self):
        await self.until(lambda: self._poll is None)

    async def caught(self, hook, count=1):
        await self.until(lambda: len(hook.calls) >= count)

    # What goes wrong.

    def fail(self, method, status, description, *, chat=None, when=None, times=1, **parameters):
        async def act(hook, call, request):
            raise ApiError(status, description, **parameters)

        return self._hook(method, chat, when, times, act)

    def fail_in_proxy(self, method, status, *, chat=None, when=None, times=1):
        async def act(hook, call, request):
            return web.Response(status=status, text=f"<html>{status}</html>", content_type="text/html")

        return self._hook(method, chat, when, times, act)

    def cut_poll_short(self, *, when=None, times=1):
        """The long poll runs out at once."""

        async def act(hook, call, request):
            return _ok(await self._perform(Call(call.method, call.params | {"cut_short": True})))

        return self._hook("getUpdates", None, when, times, act)

    def hold(self, method, *, chat=None, when=None, times=1):
        """The call has no effect until `lift`, and none at all if its caller has gone by then."""

        async def act(hook, call, request):
            await hook.lifted.wait()
            return _ok(await self._perform(call))

        return self._hook(method, chat, when, times, act)

    def hold_answer(self, method, *, chat=None, when=None, times=1):
        """The call has its effect, and the caller hears of it only after `lift`."""

        async def act(hook, call, request):
            result = await self._perform(call)
            await hook.lifted.wait()
            return _ok(result)

        return self._hook(method, chat, when, times, act)

    def hang_up(self, method, *, accept, chat=None, when=None, times=1):
        """The connection breaks without an answer; with `accept`, after the call has had its effect."""

        async def act(hook, call, request):
            if accept:
                await self._perform(call)
            request.transport.abort()
            return web.Response()

        return self._hook(method, chat, when, times, act)

    def _hook(self, *rule):
        self._hooks.append(Hook(*rule))
        return self._hooks[-1]

    # The Bot API.

    async def answer(self, call, request):
        self.calls.append(call)
        self._changed()
        if hook := next((hook for hook in self._hooks if hook.matches(call)), None):
            hook.calls.append(call)
            return await hook.act(hook, call, request)
        return _ok(await self._perform(call))

    async def _perform(self, call):
        match call.method:
            case "getMe":
                return self.user
            case "getUpdates":
                return await self._get_updates(call)
            case "getChat":
                # A group that has become a supergroup still answers this one.
                return {"id": call.chat, "type": "supergroup", **self._group(call, moved_too=True).details}
            case "getChatMemberCount":
                return len(self._group(call).members)
            case "getChatMember":
                group, person = self._group(call), int(call.params["user_id"])
                if person not in group.ever:
                    raise ApiError(400, "Bad Request: member not found")
                return {"status": "member" if person in group.members else "left", "user": user(person)}
            case "getFile":
                return self._get_file(call.params["file_id"])
            case "sendMessage":
                return self._send_message(call)
            case "editMessageText":
                return self._edit_message(call)
            case method if method in UPLOADS:
                return self._send_message(call)
            case "editMessageReplyMarkup":
                message_id = self._message_id(call, "edit")
                return self._show(message_id, replace(self.messages[message_id], buttons=_buttons(call)))
            case "sendChatAction":
                self._thread(call)
                return True
            case "sendMessageDraft":
                if call.chat < 0 or not int(call.params["draft_id"]):
                    raise ApiError(400, "Bad Request: TEXTDRAFT_PEER_INVALID")
                self.drafts.append(Sent(call.chat, self._thread(call), _text(call)))
                self._changed()
                return True
            case "answerCallbackQuery":
                return True
            case "setMyCommands":
                self.menus[call.params.get("language_code", "")] = _menu(call)
                self._changed()
                return True
            case "deleteMessage":
                del self.messages[self._message_id(call, "delete")]
                self._changed()
                return True
        raise ApiError(404, "Not Found")

    def _group(self, call, *, moved_too=False):
        if not (group := self.groups.get(call.chat)):
            raise ApiError(400, "Bad Request: chat not found")
        if group.moved_to and not moved_too:
            description = "Bad Request: group chat was upgraded to a supergroup chat"
            raise ApiError(400, description, migrate_to_chat_id=group.moved_to)
        return group

    def _get_file(self, file_id):
        if file_id not in self.files:
            raise ApiError(400, "Bad Request: invalid file_id")
        found = {"file_id": file_id, "file_unique_id": file_id}
        if self.local_folder:
            path = self.local_folder / self.token / "documents" / file_id
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(self.files[file_id])
            return found | {"file_path": str(path)}
        if len(self.files[file_id]) > LARGEST_DOWNLOAD:
            raise ApiError(400, "Bad Request: file is too big")
        return found | {"file_path": f"files/{file_id}"}

    def _poll_limits(self, call, offset):
        """The most updates, and the seconds to wait. Both punish asking for the same offset again."""
        limit = min(int(call.params.get("limit", LARGEST_BATCH)), LARGEST_BATCH)
        wait = min(int(call.params.get("timeout", 0)), LONGEST_POLL)
        (last_offset, last_time), now = self._last_poll, time.monotonic()
        self._last_poll = offset, now
        since = now - last_time if offset == last_offset else float("inf")
        is_cut_short = call.params.get("cut_short")
        return 1 if since < 0.5 else limit, 0 if is_cut_short else max(wait, 3) if since < 3 else wait

    async def _get_updates(self, call):
        offset = int(call.params.get("offset", 0))
        limit, wait = self._poll_limits(call, offset)
        if "allowed_updates" in call.params:
            self._allowed_updates = json.loads(call.params["allowed_updates"])
        if offset < 0:
            self.unconfirmed = self.unconfirmed[offset:]
        else:
            self.unconfirmed = [update for update in self.unconfirmed if update["update_id"] >= offset]
        self._poll = call
        self._changed()
        try:
            with suppress(TimeoutError):
                await self.until(lambda: self.unconfirmed or self._poll is not call, wait)
            if self._poll is not call:
                self.conflicts += 1
                raise ApiError(409, CONFLICT)
            batch = self.unconfirmed[:limit]
            sizes = itertools.accumulate(50 + len(json.dumps(update)) for update in batch)
            batch = [update for update, size in zip(batch, sizes, strict=True) if size < LARGEST_ANSWER]
            self.fetched += batch
            return batch
        finally:
            if self._poll is call:
                self._poll = None
            self._changed()

    def _thread(self, call):
        if call.chat in self.groups:
            self._group(call)
        thread = int(call.params["message_thread_id"]) if "message_thread_id" in call.params else None
        if call.chat not in self._topics:
            raise ApiError(400, "Bad Request: chat not found")
        if thread is not None and thread not in self._topics[call.chat]:
            raise ApiError(400, "Bad Request: message thread not found")
        return thread

    def _send_message(self, call):
        silent = call.params.get("disable_notification") in (True, "true")
        sent = Sent(
            call.chat, self._thread(call), _text(call), silent, _html(call), _buttons(call), _file(call)
        )
        if not sent.silent:
            self.sent.append(sent)
        return self._show(next(self._message_ids), sent)

    def _edit_message(self, call):
        message_id, text = self._message_id(call, "edit"), _text(call)
        if text == self.messages[message_id].text:
            raise ApiError(400, "Bad Request: message is not modified")
        return self._show(message_id, replace(self.messages[message_id], text=text))

    def _message_id(self, call, verb):
        message_id = int(call.params["message_id"])
        if message_id not in self.messages or self.messages[message_id].chat != call.chat:
            raise ApiError(400, f"Bad Request: message to {verb} not found")
        return message_id

    def _show(self, message_id, sent):
        self.messages[message_id] = sent
        self._changed()
        return {
            "message_id": message_id,
            "date": int(time.time()),
            "chat": {"id": sent.chat, "type": "private" if sent.chat > 0 else "supergroup"},
            "from": self.user,
            "text": sent.text,
        }


class FakeTelegram:
    # Shared, so that tests which share a gateway never repeat a message id.
    _bot_ids = itertools.count(7_000_000_001)

    def __init__(self):
        self._bots = {}
        self._change = asyncio.Event()
        self._port = 0
        self._runner = None

    async def __aenter__(self):
        await self.start()
        return self

    async def __aexit__(self, *_):
        await self.stop()

    @property
    def url(self):
        return f"http://127.0.0.1:{self._port}"

    async def start(self):
        """After `stop`, it comes back on the same port with all that it knew."""
        app = web.Application(client_max_size=60_000_000)
        app.router.add_route("*", "/bot{token}/{method}", self._handle)
        app.router.add_get("/file/bot{token}/files/{file}", self._download)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()
        self._port = self._runner.addresses[0][1]

    async def stop(self):
        await self._runner.cleanup()

    def add_bot(self, next_update_id=1000):
        bot = FakeBot(self, next(self._bot_ids), next_update_id)
        self._bots[bot.token] = bot
        return bot

    def changed(self):
        self._change.set()
        self._change = asyncio.Event()

    async def until(self, condition, seconds=PATIENCE):
        async with asyncio.timeout(seconds):
            while not condition():
                await self._change.wait()

    async def _download(self, request):
        bot = self._bots.get(request.match_info["token"])
        data = bot and not bot.local_folder and bot.files.get(request.match_info["file"])
        return (
            ApiError(404, "Not Found").response() if not isinstance(data, bytes) else web.Response(body=data)
        )

    async def _handle(self, request):
        is_json = request.content_type == "application/json"
        params = {**request.query, **(json.loads(await request.text()) if is_json else await request.post())}
        try:
            if not (bot := self._bots.get(request.match_info["token"])):
                raise ApiError(401, "Unauthorized")
            return await bot.answer(Call(request.match_info["method"], params), request)
        except ApiError as error:
            return error.response()


def _html(call):
    assert call.params.get("parse_mode") in (None, "HTML"), "this fake checks no other markup"
    return call.params.get("text", call.params.get("caption")) if "parse_mode" in call.params else None


def _text(call):
    is_caption = call.method in UPLOADS
    text = call.params.get("caption" if is_caption else "text", "")
    if len(text.encode(errors="replace")) > LONGEST_MARKUP:
        raise ApiError(400, "Bad Request: text is too long")
    try:
        text = shown(text) if _html(call) else text
    except ValueError as error:
        raise ApiError(400, f"Bad Request: can't parse entities: {error}") from None
    if not text.strip() and not is_caption:
        raise ApiError(400, "Bad Request: message text is empty")
    if units(text) > (LONGEST_CAPTION if is_caption else LONGEST_TEXT):
        raise ApiError(400, "Bad Request: message is too long")
    return text


def _buttons(call):
    rows = json.loads(call.params.get("reply_markup", "{}")).get("inline_keyboard", [])
    buttons = {button["text"]: button["callback_data"] for row in rows for button in row}
    if any(len(data.encode()) > 64 for data in buttons.values()):
        raise ApiError(400, "Bad Request: BUTTON_DATA_INVALID")
    return buttons


def _file(call):
    if call.method not in UPLOADS:
        return None
    kind = call.method.removeprefix("send").lower()
    upload = call.params[call.params[kind].removeprefix("attach://")]
    with upload.file as file:
        data = file.read()
    if not data:
        raise ApiError(400, "Bad Request: file must be non-empty")
    if len(data) > UPLOADS[call.method] * 2**20:
        raise ApiError(413, "Request Entity Too Large")
    return kind, unquote(upload.filename), data


def _menu(call):
    menu = {each["command"]: each["description"] for each in json.loads(call.params["commands"])}
    if not all(re.fullmatch("[a-z0-9_]{1,32}", name) and 0 < len(text) <= 256 for name, text in menu.items()):
        raise ApiError(400, "Bad Request: BOT_COMMAND_INVALID")
    return menu


def _ok(result):
    return web.json_response({"ok": True, "result": result})


def _entities(text):
    entities = [
        {
            "type": "mention" if found[0].startswith("@") else "bot_command",
            "offset": units(text[: found.start()]),
            "length": units(found[0]),
        }
        for found in re.finditer(r"(?<!\w)(/\w+(@\w+)?|@\w+)", text, re.ASCII)
    ]
    return {"entities": entities} if entities else {}
