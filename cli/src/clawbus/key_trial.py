"""Tries a configured model's key with one tiny request, sent the way a turn's would be.

It needs no gateway, so it is outside the log and the budgets. It costs about twenty tokens.
"""

import asyncio
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from clawbus_common.config.live import LiveConfig
from clawbus_common.requests import Prompt

if TYPE_CHECKING:
    from clawbus_runner.models.faults import ProviderFault
    from clawbus_runner.models.litellm_adapter import LiteLLM

PATIENCE_SECONDS = 30
ANSWER_TOKENS = 16
"""The fewest that OpenAI takes."""
OUT_OF_TOKENS = re.compile(r"output limit was reached|could not finish the message", re.IGNORECASE)

Cause = Literal["key", "credit", "model", "unreachable"]


@dataclass(frozen=True)
class Refusal:
    cause: Cause
    """`unreachable` says nothing about the key: the network failed, or the provider is busy or down."""
    reason: str
    """For the user, with what to check, and without the key."""


async def try_keys(config: LiveConfig, refs: Iterable[str]) -> dict[str, Refusal | None]:
    """`None` for each `provider/id` that answered. Local models have no key, and are left out."""
    remote = [ref for ref in dict.fromkeys(refs) if not config.current.models.is_local(ref)]
    if not remote:
        return {}
    from clawbus_runner.models.litellm_adapter import LiteLLM
    from clawbus_runner.models.litellm_setup import import_litellm

    adapter = LiteLLM(import_litellm(), config)
    try:
        return dict(zip(remote, await asyncio.gather(*(_try(adapter, ref) for ref in remote)), strict=True))
    finally:
        await adapter.aclose()


async def _try(adapter: "LiteLLM", ref: str) -> Refusal | None:
    from clawbus_runner.models.faults import ProviderFault

    prompt = Prompt(adapter.describe(ref).ref, [{"role": "user", "content": "Say OK."}], [])
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            await adapter.complete(prompt, ANSWER_TOKENS, agent_id="", on_text=None)
    except TimeoutError:
        return Refusal("unreachable", f"{ref} did not answer in {PATIENCE_SECONDS} seconds.")
    except ProviderFault as fault:
        # A model that spent its few tokens on thinking has still accepted the key.
        if not OUT_OF_TOKENS.search(reason := str(fault)):
            return Refusal(_cause(fault), reason)
    return None


def _cause(fault: "ProviderFault") -> Cause:
    # The provider's own words follow ours, in brackets.
    ours = str(fault).partition("(")[0]
    if fault.fault == "transient":
        return "unreachable"
    return "key" if "API key" in ours else "credit" if "wants payment" in ours else "model"
