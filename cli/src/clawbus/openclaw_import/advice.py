"""What a person who moves in should know: models that will not answer, other defaults, and how to switch."""

from collections.abc import Iterator, Mapping

from clawbus.openclaw_import.shapes import Tree, at
from clawbus.settings.presets import BY_SUBSCRIPTION, MODEL_FOR_KEY
from clawbus_common.config.schema import Config
from clawbus_common.text.i18n import tr
from clawbus_runner.public import key_variable, through_openrouter, why_no_route


def unusable_models(config: Config, environment: Mapping[str, str], logins: set[str]) -> Iterator[str]:
    """Yields advice on each configured model that will not answer, for want of a key or an address."""
    for named in dict.fromkeys(ref for agent in config.agents.all for ref in config.model_chain(agent)):
        ref = through_openrouter(named, config.models, environment)
        name, _, model_id = ref.partition("/")
        provider, _ = config.models.lookup(ref)
        has_key = provider.api_key or key_variable(name) in environment
        if name in BY_SUBSCRIPTION or (name in logins and not has_key):
            seller = BY_SUBSCRIPTION.get(name, name)
            variable = key_variable(seller)
            replacement = ref if seller == name else MODEL_FOR_KEY.get(variable, f"{seller}/{model_id}")
            yield (
                tr(
                    "The model {ref} needs a subscription login, which Clawbus does not use. "
                    "Replacement: {replacement}, with {variable}=... in .env.",
                    ref=ref,
                    replacement=replacement,
                    variable=variable,
                )
            )
        elif not (has_key or provider.base_url) and key_variable(name) in MODEL_FOR_KEY:
            yield tr(
                "No key was found for the model {ref}. Add {variable}=... to .env.",
                ref=ref,
                variable=key_variable(name),
            )
        elif (
            not provider.base_url
            and key_variable(name) not in MODEL_FOR_KEY
            and name != "local"
            # OpenClaw knows the addresses of some providers that litellm does not.
            and (cause := why_no_route(ref, config.models))
        ):
            yield tr("The model {ref} will not answer. {cause}", ref=ref, cause=cause)


def other_defaults(config: Config, tree: Tree) -> Iterator[str]:
    """Yields the ways in which Clawbus behaves differently by default."""
    budget = config.budget
    if budget.daily_usd is not None and budget.daily_tokens is not None:
        yield (
            tr(
                "Spending stops at ${daily_usd:g} a day, or at {daily_tokens:,} tokens for models "
                "without a price (budget).",
                daily_usd=budget.daily_usd,
                daily_tokens=budget.daily_tokens,
            )
        )
    yield tr(
        "Commands are confined, and tools stay in their agent's folders (tools.exec; "
        "docs/how-to/security.md)."
    )
    yield (
        tr(
            "Only the owner's chats see the workspace, MEMORY.md and skills. Any other person, and "
            "each group that you have not marked as your own, has a session and notes of its own."
        )
    )
    if len(config.agents.all) > 1 and "enabled" not in at(tree, "tools", "agentToAgent"):
        yield tr("Agents cannot write to one another until you set tools.agentToAgent.enabled.")
    if "reset" not in at(tree, "session"):
        yield tr("Conversations are not reset by the clock, as OpenClaw 2026.3 did at 04:00 (session.reset).")
    yield tr(
        "A heartbeat runs only while HEARTBEAT.md lists a task, and reports to the owner (heartbeat.target)."
    )
    if config.channels.telegram.bots and not config.owners:
        yield tr(
            "Nobody is the owner in Telegram yet. Set commands.ownerAllowFrom to your id, as telegram:42."
        )


def switching(config: Config) -> list[str]:
    """Returns the steps for switching over to Clawbus, and back."""
    return [
        tr("Both want port {port} and the same bots, so run one at a time.", port=config.gateway.port),
        tr(
            "To switch over: `openclaw gateway stop`, this import once more for the last messages, "
            "`clawbus doctor`, `clawbus gateway start`."
        ),
        tr(
            "To switch back: `clawbus gateway stop`, `openclaw gateway start`. OpenClaw's folder "
            "is as it was, without what was said here."
        ),
    ]
