"""How `benchmarks.peers` sets up, starts and addresses each gateway."""

import json
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import distribution
from pathlib import Path

import aiohttp

from clawbus_common.config.sections.memory_search import USUAL_MODELS
from clawbus_memory.search.model.download import model_folder
from tests.fakes.provider import API_KEY
from tests.support.harness import CLAWBUS, TOKEN

KEYWORD_ONLY = "Clawbus, keywords only"
NOTE = "The boiler was serviced in March.\nThe spare key is with the neighbours.\n"


@dataclass(frozen=True)
class Gateway:
    name: str
    command: Sequence[str | Path]
    environment: Mapping[str, str]
    path: str
    body: Callable[[str, str], object]
    """Takes a session's name and a message."""
    check: Callable[[aiohttp.ClientSession], Awaitable[None]] | None = None
    """Raises if the gateway has not run as it was set up to."""


Setup = Callable[[Path, int, str], Gateway]
"""Takes an empty `HOME`, a port and the provider's address."""


def embedding_model() -> Path:
    return model_folder(USUAL_MODELS["local"])


def _write_home(folder: Path, config_name: str, config: object) -> None:
    notes = folder / "workspace" / "memory"
    notes.mkdir(parents=True)
    (notes / "house.md").write_text(NOTE)
    (folder / config_name).write_text(json.dumps(config))


def _claw_config(port: int, provider_url: str) -> dict[str, dict[str, object]]:
    """What Clawbus and OpenClaw spell alike."""
    models = [{"id": "main", "name": "main", "contextWindow": 128_000}]
    provider = {"baseUrl": provider_url, "apiKey": API_KEY, "api": "openai-completions", "models": models}
    return {
        "gateway": {"port": port, "auth": {"mode": "token", "token": TOKEN}},
        "models": {"providers": {"fake": provider}},
    }


async def _searches_by_meaning(http: aiohttp.ClientSession) -> None:
    async with http.post("/api/memory/search", json={"query": "heating"}, raise_for_status=True) as reply:
        if reason := (await reply.json()).get("degraded"):
            raise RuntimeError(f"The embedding model was not at work: {reason}")


def clawbus(model: Path | None) -> Setup:
    def set_up(home: Path, port: int, provider_url: str) -> Gateway:
        search = {"provider": "local", "local": {"modelPath": str(model)}} if model else {"provider": "none"}
        config = _claw_config(port, provider_url)
        config["agents"] = {"defaults": {"model": {"primary": "fake/main"}, "memorySearch": search}}
        _write_home(home / ".clawbus", "clawbus.json", config)
        return Gateway(
            "Clawbus, embedding model" if model else KEYWORD_ONLY,
            [CLAWBUS, "gateway", "run"],
            {},
            "/v1/responses",
            lambda session, text: {"model": "clawbus", "input": text, "user": session},
            _searches_by_meaning if model else None,
        )

    return set_up


def nanobot(program: Path) -> Setup:
    def set_up(home: Path, port: int, provider_url: str) -> Gateway:
        config = {
            "agents": {"defaults": {"model": "main", "provider": "custom"}},
            "providers": {"custom": {"apiKey": API_KEY, "apiBase": provider_url}},
        }
        _write_home(home / ".nanobot", "config.json", config)
        # It would download tiktoken's files, which litellm brings along.
        tokenizers = distribution("litellm").locate_file("litellm/litellm_core_utils/tokenizers")
        return Gateway(
            "nanobot",
            [program, "serve", "-p", str(port)],
            {"AWS_EC2_METADATA_DISABLED": "true", "TIKTOKEN_CACHE_DIR": str(tokenizers)},
            "/v1/chat/completions",
            lambda session, text: {"messages": [{"role": "user", "content": text}], "session_id": session},
        )

    return set_up


def openclaw(program: Path, node: Path | None) -> Setup:
    def set_up(home: Path, port: int, provider_url: str) -> Gateway:
        config = _claw_config(port, provider_url)
        config["gateway"] |= {"mode": "local", "http": {"endpoints": {"responses": {"enabled": True}}}}
        config["models"]["catalogRefresh"] = {"enabled": False}
        config |= {
            "agents": {"defaults": {"model": {"primary": "fake/main"}}},
            "memory": {"search": {"provider": "none"}},
            "update": {"checkOnStart": False},
            "telemetry": {"enabled": False},
            "discovery": {"mdns": {"mode": "off"}},
        }
        _write_home(home / ".openclaw", "openclaw.json", config)
        path = os.pathsep.join([*([str(node)] if node else []), os.environ["PATH"]])
        return Gateway(
            "OpenClaw",
            [program, "gateway", "run"],
            {"PATH": path, "OPENCLAW_NO_AUTO_UPDATE": "1", "OPENCLAW_DISABLE_BONJOUR": "1"},
            "/v1/responses",
            lambda session, text: {"model": "openclaw/main", "input": text, "user": session},
        )

    return set_up
