"""Tries a configured model with one tiny request that offers a tool, sent the way a turn's would be.

It needs no gateway, so it is outside the log and the budgets. It costs a few hundred tokens at most.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from clawbus_common.config.live import LiveConfig
from clawbus_common.text.i18n import tr
from clawbus_runner.models.catalogue.quirks import Cause

if TYPE_CHECKING:
    from clawbus_runner.models.adapter.chat import LiteLLM

TIMEOUT_SECONDS = 30
ANSWER_TOKENS = 16
"""The fewest that OpenAI takes."""
MESSAGES = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Say OK."}]
TOOL = {
    "type": "function",
    "function": {
        "name": "read",
        "description": "Read a file.",
        "parameters": {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
    },
}


@dataclass(frozen=True)
class Refusal:
    """Why a provider did not answer the trial request."""

    cause: Cause
    reason: str
    """For the user, with what to check, and without the key."""
    said: str = ""
    """The provider's own words."""


async def try_keys(config: LiveConfig, refs: Iterable[str]) -> dict[str, Refusal | None]:
    """Tries each `provider/id`, and returns its refusal, or None if it answered. Local models are left out."""
    remote = [ref for ref in dict.fromkeys(refs) if not config.current.models.is_local(ref)]
    if not remote:
        return {}
    import asyncio  # Commands that only set up a home import this module too.

    from clawbus_runner.models.adapter.chat import LiteLLM
    from clawbus_runner.models.adapter.setup import import_litellm

    adapter = LiteLLM(import_litellm(), config)
    try:
        return dict(zip(remote, await asyncio.gather(*(_try(adapter, ref) for ref in remote)), strict=True))
    finally:
        await adapter.aclose()


async def _try(adapter: "LiteLLM", ref: str) -> Refusal | None:
    import asyncio

    from clawbus_common.events.request_format import Prompt
    from clawbus_runner.models.failures.faults import ProviderFault

    prompt = Prompt(adapter.describe(ref).ref, MESSAGES, [TOOL])
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            await adapter.complete(prompt, ANSWER_TOKENS, agent_id="", on_text=None)
    except TimeoutError:
        return Refusal(
            "outage", tr("{ref} did not answer in {seconds} seconds.", ref=ref, seconds=TIMEOUT_SECONDS)
        )
    except ProviderFault as fault:
        # A model that spent its few tokens on thinking has still accepted the key.
        if fault.cause != "out_of_tokens":
            return Refusal(fault.cause, str(fault), fault.said)
    return None
