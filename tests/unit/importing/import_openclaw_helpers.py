"""What the unit and integration tests of test_import_openclaw.py share."""

import json

WINDOWS = "C:\\Users\\小 明\\.openclaw"
MODELS = {"providers": {"fake": {"baseUrl": "http://127.0.0.1:9/v1", "models": [{"id": "main"}]}}}
BOTS = {"default": {"botToken": "111:first-secret"}, "worker": {"botToken": "222:second-secret"}}
RICH = {
    "gateway": {"bind": "tailnet", "auth": {"mode": "password", "password": "a pass#word's"}},
    "models": MODELS,
    "memory": {"search": {"provider": "none"}},
    "agents": {
        "ownership": "explicit",
        "defaults": {
            "model": {"primary": "fake/main", "fallbacks": ["openai-codex/gpt-5.4"]},
            "systemAgent": {"agentId": "Coder"},
            "heartbeat": {"target": "whatsapp"},
        },
        "entries": {"main": {"identity": {"name": "尤里"}}, "Coder": {"model": "main", "novelty": 1}},
    },
    "channels": {
        "discord": {"token": "discord-secret"},
        "telegram": {
            "allowFrom": [42, "@someone"],
            "groups": {"-100": {"systemPrompt": "Costs ${PRICE}", "topics": {"7": {"agentId": "gone"}}}},
            "accounts": BOTS | {"lost": {"botToken": "${LOST_TOKEN}"}},
        },
    },
    "bindings": [
        {"agentId": "Coder", "match": {"channel": "telegram", "accountId": "worker"}},
        {"agentId": "main", "match": {"channel": "telegram", "mood": "calm"}},
        {"agentId": "gone", "match": {"channel": "telegram"}},
        {"agentId": "main", "match": {"channel": "discord"}},
    ],
    "mcp": {
        "servers": {
            "tool": {"command": "node", "args": [f"{WINDOWS}\\tools\\a.js", "--api-key", "flag-secret"]},
            "far": {
                "url": "https://x.example/mcp?key=query-secret",
                "headers": {"Authorization": "Bearer h-secret"},
            },
        }
    },
}


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        (root / name).write_bytes(text.encode())
    return root


def places(data, key=()):
    for name, value in (
        data.items() if isinstance(data, dict) else enumerate(data) if isinstance(data, list) else ()
    ):
        yield (*key, name)
        yield from places(value, (*key, name))
