"""Changes to OpenClaw's config that keep its meaning here."""

import re
from collections.abc import Mapping
from typing import Any

from clawbus.openclaw_import.shapes import Tree, agents_in, at, listed, made, to_our_shape
from clawbus.openclaw_import.source import OpenClawHome
from clawbus.settings.presets import MODEL_FOR_KEY, models_with_keys
from clawbus.settings.repair import repair_shapes
from clawbus_common.config.ignored import sections_at
from clawbus_common.config.schema import Config
from clawbus_common.config.sections.channels import DEFAULT_ACCOUNT
from clawbus_common.config.source import VARIABLE
from clawbus_common.text.i18n import tr


def agent_id_for(written: Any) -> str:
    """Returns the id that OpenClaw makes of any text, and names the agent's folder and sessions after."""
    return re.sub(r"[^a-z0-9_-]+", "-", str(written).strip().lower()).strip("-")[:64] or "main"


def reshape(tree: Tree, source: OpenClawHome) -> None:
    """Converts the config's shape in place, and drops the channels and hooks that Clawbus does not have."""
    report = source.report
    report.converted += to_our_shape(tree) + repair_shapes(tree)
    # An agent that is only implied gets an entry, since others may be added beside it.
    agents = made(tree, "agents")["list"] = agents_in(tree) or [{"id": "main"}]
    seen: dict[str, Tree] = {}
    for agent in list(agents):
        agent["id"] = agent_id_for(agent.get("id", ""))
        if seen.setdefault(agent["id"], agent) is not agent:
            agents[:] = [other for other in agents if other is not agent]
            report.problems.append(tr("Left out a second agent with the id {id}.", id=agent["id"]))
        if name := at(agent, "identity").pop("name", None):
            agent.setdefault("name", name)
    _bindings(tree, source)
    session = made(tree, "session")
    session.setdefault("dmScope", "main")
    if (minutes := session.pop("idleMinutes", None)) and "reset" not in session:
        session["reset"] = {"mode": "idle", "idleMinutes": minutes}
    if key := at(tree, "plugins", "entries", "brave", "config", "webSearch").get("apiKey"):
        made(tree, "tools", "web", "search").setdefault("apiKey", key)
    for channel in at(tree, "channels").keys() - {"telegram", "defaults"}:
        del tree["channels"][channel]
        report.unsupported.append(
            tr("The channel {channel}. Clawbus has Telegram, voice terminals and HTTP.", channel=channel)
        )
    if tree.pop("hooks", None):
        report.unsupported.append(
            tr("OpenClaw's hooks. Clawbus has webhooks of its own: see docs/how-to/schedules.md.")
        )
    for holder in ("channels.telegram", "channels.telegram.accounts.*"):
        for _, account in sections_at(tree, holder.split("."), ()):
            if account.get("streamMode") in ("off", "partial", "block"):
                account.setdefault("streaming", account.pop("streamMode"))


def _bindings(tree: Tree, source: OpenClawHome) -> None:
    kept = []
    for binding in filter(None, map(at, listed(tree.pop("bindings", None)))):
        channel = at(binding, "match").get("channel", "*")
        if binding.pop("type", "route") != "route" or str(channel).lower() not in ("telegram", "*"):
            source.report.unsupported.append(
                tr("A binding of {agent_id} on {channel}.", agent_id=binding.get("agentId"), channel=channel)
            )
        else:
            kept.append(binding | {"agentId": agent_id_for(binding.get("agentId", ""))})
    if kept:
        tree["bindings"] = kept


def fill_tokens(tree: Tree, theirs: Mapping[str, str], source: OpenClawHome) -> None:
    """Writes down the gateway's and the bot's token where OpenClaw took them from its variables unasked."""
    auth = made(tree, "gateway", "auth")
    password = auth.pop("password", None) or theirs.get("OPENCLAW_GATEWAY_PASSWORD")
    token, mode = auth.pop("token", None) or theirs.get("OPENCLAW_GATEWAY_TOKEN"), auth.pop("mode", None)
    if secret := (password or token) if mode == "password" else (token or password):
        auth["token"] = secret
    if mode not in (None, "token") or not secret:
        source.report.behaviour.append(
            tr("The HTTP port always asks for a token. Your password is the token.")
            if password
            else tr("The HTTP port always asks for a token. It is CLAWBUS_GATEWAY_TOKEN in .env.")
        )
    if "TELEGRAM_BOT_TOKEN" in theirs:
        telegram = made(tree, "channels", "telegram")
        accounts = at(telegram, "accounts")
        if (not accounts or DEFAULT_ACCOUNT in accounts) and "botToken" not in at(accounts, DEFAULT_ACCOUNT):
            telegram.setdefault("botToken", "${TELEGRAM_BOT_TOKEN}")


def choose_models(tree: Tree, environment: Mapping[str, str], source: OpenClawHome) -> None:
    """Gives each model its provider, and the agents a default model."""
    defaults, providers = made(tree, "agents", "defaults"), at(tree, "models", "providers")
    refs = [
        f"{name}/{at(m).get('id')}" for name in providers for m in listed(at(providers, name).get("models"))
    ]
    aliases = {str(at(extra).get("alias")).lower() for extra in at(defaults, "models").values()}

    def full(name: Any) -> str | None:
        if not isinstance(name, str) or not name.strip():
            return None
        if unset := [found for _, found in VARIABLE.findall(name) if found not in environment]:
            source.report.problems.append(
                tr("Left out the model {name}: {unset} is not set.", name=name, unset=unset[0])
            )
            return None
        if all(name.partition("/")) or "${" in name or name.lower() in aliases:
            return name
        if ref := next((ref for ref in refs if ref.partition("/")[2] == name), None):
            return ref
        for start, provider in (("claude-", "anthropic"), ("gpt-", "openai"), ("gemini-", "google")):
            if name.startswith(start):
                return f"{provider}/{name}"
        source.report.problems.append(tr("Left out the model {name}: write it as provider/id.", name=name))
        return None

    for holder in (defaults, *agents_in(tree)):
        choice = holder.pop("model", None)
        choice = choice if isinstance(choice, dict) else {"primary": choice}
        if primary := full(choice.pop("primary", None)):
            choice = {"primary": primary} | choice
        if "fallbacks" in choice:
            choice["fallbacks"] = list(filter(None, map(full, listed(choice["fallbacks"]))))
        if choice:
            holder["model"] = choice
    if "primary" not in at(defaults, "model") and not all(
        "primary" in at(a, "model") for a in agents_in(tree)
    ):
        with_key = models_with_keys(environment)
        chosen = made(defaults, "model")["primary"] = (*refs, *with_key, *MODEL_FOR_KEY.values())[0]
        source.report.problems.append(
            tr("The config names no default model, so it is now {chosen}.", chosen=chosen)
        )


def add_people(tree: Tree, config: Config, source: OpenClawHome) -> None:
    """Adds the people whom OpenClaw's pairing let in. Where the config names no owner, it is the first of them."""
    everyone: list[str] = []
    paired = _paired(source, config.channels.telegram.default_account)
    for account_id, bot in config.channels.telegram.bots.items():
        # Under any other policy OpenClaw did not let them in.
        people = paired.get(account_id.lower(), []) if bot.dm_policy == "pairing" else []
        if people := list(dict.fromkeys(people)):
            # On the account, since every bot would inherit a list at the top.
            made(tree, "channels", "telegram", "accounts", account_id)["dmAllowFrom"] = people
            everyone += people
    source.report.paired_people = len(set(everyone))
    if everyone and not config.owners:
        made(tree, "commands")["ownerAllowFrom"] = [f"telegram:{everyone[0]}"]
    if (everyone or config.owners) and not config.commands.owner_allow_from:
        who = (
            tr("The config names no owner, so it is the first person in allowFrom.")
            if config.owners
            else tr("The config names no owner, so it is the first person who paired.")
        )
        source.report.behaviour.append(
            tr("{who} If that is not you, set commands.ownerAllowFrom before you start the gateway.", who=who)
        )


def _paired(source: OpenClawHome, usual_account: str | None) -> dict[str, list[str]]:
    rows = list(source.rows(source.database, "channel_pairing_allow_entries"))
    rows.sort(key=lambda row: order if isinstance(order := row.get("sort_order"), int) else 0)
    entries: list[tuple[Any, Any]] = [
        (row.get("account_id"), row.get("entry")) for row in rows if row.get("channel_key") == "telegram"
    ]
    for file in sorted(source.root.glob("credentials/telegram-*allowFrom.json")):
        named = file.name.removeprefix("telegram-").removesuffix("allowFrom.json").rstrip("-")
        data = source.json(file)
        entries += [(named or usual_account, entry) for entry in listed(at(data).get("allowFrom", data))]
    paired: dict[str, list[str]] = {}
    for account, entry in entries:
        if found := re.fullmatch(r"(?:tg:|telegram:)?([0-9]+)", str(entry).strip()):
            paired.setdefault(str(account or DEFAULT_ACCOUNT).lower(), []).append(found[1])
        else:
            source.report.problems.append(
                tr("Left out the paired person {entry}, which is no numeric id.", entry=entry)
            )
    return paired
