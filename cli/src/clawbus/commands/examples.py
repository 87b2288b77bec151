"""The examples that `--help` shows. Each appears under the command that it runs."""

from typing import Any

from clawbus_common.text.i18n import translatable

EXAMPLES_HEADING = translatable("Examples:")
KEY = "agent:main:main"

EXAMPLES = {
    "": (
        "init",
        "gateway start",
        'chat -m "Hello"',
        "import openclaw ~/.openclaw",
        "doctor",
        "--install-completion",
    ),
    "init": ("init", "init --team seven --language zh"),
    "start": ("start", 'start -m "Hello"'),
    "chat": ("chat", 'chat --agent work -m "What is due today?"'),
    "mcp": ("mcp --agent work",),
    "gateway run": ("gateway run",),
    "gateway start": ("gateway start",),
    "gateway stop": ("gateway stop",),
    "gateway restart": ("gateway restart",),
    "gateway status": ("gateway status", "gateway status --json"),
    "gateway install": ("gateway install",),
    "gateway uninstall": ("gateway uninstall",),
    "logs": ("logs -n 50", "logs --follow"),
    "config get": ("config get gateway.port", "config get agents.defaults"),
    "config set": ("config set budget.dailyUsd 5", "config set channels.telegram.allowFrom '[42]'"),
    "config unset": ("config unset gateway.port",),
    "config validate": ("config validate",),
    "config schema": ("config schema > clawbus.schema.json",),
    "doctor": ("doctor", "doctor --fix"),
    "backup": ("backup ~/clawbus-backup.tar.gz",),
    "restore": ("restore ~/clawbus-backup.tar.gz",),
    "import openclaw": ("import openclaw ~/.openclaw --dry-run", "import openclaw ~/.openclaw"),
    "agents add": ("agents add work --model deepseek/deepseek-flash", "agents add work --bot-token -"),
    "agents list": ("agents list",),
    "agents new-workspace": ("agents new-workspace main",),
    "agents remove": ("agents remove work",),
    "cron add": (
        'cron add --name rent --at 2030-02-01T09:00 -m "Pay the rent" --to telegram:42',
        'cron add --name news --cron "0 8 * * MON-FRI" --tz Asia/Shanghai -m "Sum up the news"',
    ),
    "cron list": ("cron list",),
    "cron remove": ("cron remove news",),
    "cron run": ("cron run news",),
    "channels add": ("channels add telegram",),
    "channels status": ("channels status",),
    "pairing list": ("pairing list",),
    "pairing approve": ("pairing approve telegram K7M2QX9P", "pairing approve telegram K7M2QX9P --owner"),
    "devices add": ("devices add 3c:84:27:c8:1a:5e",),
    "devices list": ("devices list",),
    "devices approve": ("devices approve 482913",),
    "devices remove": ("devices remove 3c:84:27:c8:1a:5e",),
    "skills list": ("skills list --agent work",),
    "skills grant": ("skills grant trello", "skills grant trello --agent work"),
    "skills search": ("skills search weather",),
    "skills install": ("skills install @owner/weather", "skills install ./my-skill --agent work"),
    "skills update": ("skills update weather", "skills update --all"),
    "skills remove": ("skills remove weather",),
    "memory search": ('memory search "the trip to Hangzhou"', "memory search 出差安排 --agent work"),
    "memory status": ("memory status",),
    "memory index": ("memory index",),
    "memory history": ("memory history", "memory history decisions.md"),
    "sessions list": ("sessions list", "sessions list --agent work --json"),
    "cost": ("cost", f"cost --session {KEY}"),
    "events": ("events --follow", f"events --session {KEY} --type model.failed"),
    "prompt": (f"prompt {KEY}", f"prompt {KEY} --at 412 --diff"),
    "replay": (f"replay {KEY}", "replay --all --strict", f"replay {KEY} --model deepseek/deepseek-flash"),
    "fork": (f"fork {KEY} --at 412",),
    "export": (f"export {KEY} --out chat.jsonl", f"export {KEY} --out chat.md --format markdown"),
    "sql": ('sql "SELECT model, sum(usd) FROM model_calls GROUP BY model"', 'sql "DESCRIBE turns"'),
    "dashboard": ("dashboard", "dashboard --no-open"),
    "rebuild": ("rebuild",),
    "forget": ("forget agent:main:telegram:direct:42", "forget --older-than 90d"),
    "projects new": ("projects new website --agents planner,coding",),
    "projects list": ("projects list",),
    "service run": ("service run agent-runner",),
    "service health": ("service health router",),
    "service init": ("service init",),
}


def add_examples(command: Any, heading: str = EXAMPLES_HEADING, path: str = "") -> None:
    """A group shows the first example of each of its commands. `Any`: Typer keeps its base class private."""
    children = {f"{path} {name}".strip(): child for name, child in getattr(command, "commands", {}).items()}
    for child_path, child in children.items():
        add_examples(child, heading, child_path)
    examples = EXAMPLES.get(path) or [EXAMPLES[child][0] for child in children if child in EXAMPLES]
    if examples:
        # \b keeps the lines from being wrapped.
        lines = "\n".join(f"  clawbus {example}" for example in examples)
        command.epilog = f"\b\n{heading}\n{lines}"
    # A list of commands would otherwise cut the sentence at the line's end.
    command.short_help = "".join(command.get_short_help_str(limit=200).partition("。")[:2])
