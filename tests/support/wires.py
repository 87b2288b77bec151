"""A gateway with one provider of each wire format."""

import uuid
from contextlib import AsyncExitStack, asynccontextmanager

import pytest

from clawbus.chat.conversation import Conversation
from clawbus_common.bus.connection import open_log
from clawbus_common.config.live import LiveConfig
from clawbus_common.events import subjects
from tests.fakes.anthropic import FakeAnthropic
from tests.fakes.gemini import FakeGemini
from tests.fakes.openai_style import FakeDeepSeek, FakeMistral, FakeOpenAI, FakeOpenRouter, FakeQwen
from tests.fakes.other_formats import FakeOllama, FakeResponses
from tests.support.harness import merged

PROVIDERS = {
    "openai": (FakeOpenAI, "gpt-5", None),
    "anthropic": (FakeAnthropic, "claude-sonnet-4-5", None),
    "gemini": (FakeGemini, "gemini-3-flash-preview", None),
    "deepseek": (FakeDeepSeek, "deepseek-flash", None),
    "kimi": (FakeDeepSeek, "kimi-k2.6", "openai-completions"),
    "dashscope": (FakeQwen, "qwen3.7-plus", None),
    "mistral": (FakeMistral, "magistral-medium-latest", "openai-completions"),
    "openrouter": (FakeOpenRouter, "anthropic/claude-sonnet-4.5", "openai-completions"),
    "responses": (FakeResponses, "gpt-5", "openai-responses"),
    "ollama": (FakeOllama, "qwen3", "ollama"),
}
MAIN_FORMATS = ("openai", "anthropic", "gemini", "deepseek")
BOTH_WAYS = pytest.mark.parametrize("live", [False, True], ids=["plain", "streamed"])


class Wires:
    def __init__(self, clawbus, fakes):
        self.clawbus, self.fakes = clawbus, fakes
        self._config = LiveConfig(clawbus.home)
        self.begin_session()
        self.drafts = []
        """The streamed text of each model call."""

    def __getitem__(self, name):
        return self.fakes[name]

    def begin_session(self):
        self.session = uuid.uuid4().hex

    def use(self, *names, providers=None, models=None, params=None, **defaults):
        """Makes these the primary and its fallbacks. A name is a provider's or a whole `provider/id`."""
        listed = {
            name: {"baseUrl": self[name].url, "apiKey": self[name].key, "api": api}
            | {"models": [{"id": model, "reasoning": True, "input": ["text", "image"]}]}
            for name, (_, model, api) in PROVIDERS.items()
            if name in {each.partition("/")[0] for each in names}
        }
        primary, *fallbacks = (name if "/" in name else f"{name}/{PROVIDERS[name][1]}" for name in names)
        defaults = {key: value for key, value in (defaults | {"models": params}).items() if value}
        self.clawbus.configure(
            models={"providers": merged(listed, providers or {}), **(models or {})},
            agents={"defaults": {"model": {"primary": primary, "fallbacks": fallbacks}, **defaults}},
        )

    async def say(self, text="hello", *, live=False):
        def note(progress):
            if progress.kind == "step":
                self.drafts.append("")
            elif progress.kind == "text":
                self.drafts[-1] += progress.text

        async with open_log(self._config, "test", patience=30) as log:
            conversation = Conversation(self._config, log, None, self.session)
            return await conversation.say(text, note, live=live)

    async def events(self, event_type):
        """Those of this session."""
        subject = subjects.session(f"agent:main:{self.session}")
        return [each.event for each in await self.clawbus.records(subject) if each.event.type == event_type]

    def fresh(self, name, **settings):
        """A provider like this one under a new name, which no earlier failure has put in cooldown."""
        api = {"anthropic": "anthropic-messages", "gemini": "google-generative-ai"}.get(
            name, PROVIDERS[name][2]
        )
        alias = f"p{uuid.uuid4().hex[:8]}"
        provider = {"baseUrl": self[name].url, "apiKey": self[name].key, "api": api} | settings
        return f"{alias}/{PROVIDERS[name][1]}", {alias: provider}


@asynccontextmanager
async def wires_to(clawbus):
    async with AsyncExitStack() as stack:
        fakes = {name: await stack.enter_async_context(kind(name)) for name, (kind, *_) in PROVIDERS.items()}
        yield Wires(clawbus, fakes)
        assert {name: fake.faults for name, fake in fakes.items() if fake.faults} == {}
