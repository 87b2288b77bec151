"""Checks that each model has a provider and a price, and tries those in use and one of each other provider."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from clawbus.doctor.findings import Finding
from clawbus_common.config.live import LiveConfig
from clawbus_common.config.schema import Config
from clawbus_common.text.i18n import tr
from clawbus_runner.public import describe_model, through_openrouter, try_keys, why_no_route

NOTICE = timedelta(days=30)


async def check_models(live: LiveConfig, *, offline: bool) -> list[Finding]:
    """Checks each configured model's provider and price and, unless `offline`, tries the keys."""
    config = live.current
    findings, first_of_provider, needed = [], dict[str, str](), list[str]()
    in_use = {ref for agent in config.agents.all for ref in config.model_chain(agent)}
    for named in dict.fromkeys(_models_named(config)):
        ref = through_openrouter(named, config.models, live.environment)
        provider = ref.partition("/")[0]
        if provider == "local" and provider not in config.models.providers:
            findings.append(Finding("models", "ok", tr("{ref} runs on this machine, for free.", ref=ref)))
            continue
        if error := why_no_route(ref, config.models):
            findings.append(Finding("models", "error" if named in in_use else "warning", f"{ref}: {error}"))
            continue
        first_of_provider.setdefault(provider, ref)
        needed += [ref] if named in in_use else []
        facts = describe_model(ref, config.models)
        if (date := facts.retirement_date) and date <= str(datetime.now(UTC).date() + NOTICE):
            findings.append(
                Finding(
                    "models",
                    "warning",
                    tr("{ref} is listed as retired from {date}. Choose a newer model.", ref=ref, date=date),
                )
            )
        if facts.has_price:
            findings.append(Finding("models", "ok", tr("{ref} has a price.", ref=ref)))
        else:
            problem = tr(
                "{ref} has no known price, so only budget.dailyTokens limits it. Check its "
                "name, or give it a `cost` in models.providers.{provider}.models.",
                ref=ref,
                provider=provider,
            )
            findings.append(Finding("models", "warning", problem))
    for agent in config.agents.all:
        if (embedder := config.memory_search(agent).model_ref or "").endswith("/"):
            problem = tr(
                "{agent_id} has no embedding model of {embedder}. Set memorySearch.model.",
                agent_id=agent.id,
                embedder=embedder[:-1],
            )
            findings.append(Finding("models", "warning", problem))
    if offline:
        return [*findings, Finding("keys", "skipped", tr("No provider was contacted."))]
    for ref, refusal in (await try_keys(live, [*first_of_provider.values(), *needed])).items():
        if refusal:
            findings.append(
                Finding("keys", "error" if ref in needed else "warning", f"{ref}: {refusal.reason}")
            )
        else:
            findings.append(Finding("keys", "ok", tr("{ref} answered.", ref=ref)))
    return findings


def _models_named(config: Config) -> Iterator[str]:
    """Yields every model that the config names. Those that agents answer with come first."""
    names = [*config.known_models, config.budget.downgrade_to, config.agents.defaults.compaction.model]
    names += [config.agents.defaults.heartbeat.model, *(hook.model for hook in config.hooks.values())]
    for agent in config.agents.all:
        child_model = config.subagents(agent).model
        names += [agent.budget.downgrade_to, child_model.primary, *(child_model.fallbacks or ())]
        names += [agent.heartbeat.model] if agent.heartbeat else []
    return (ref for name in names if name for ref in config.models_named(name))
