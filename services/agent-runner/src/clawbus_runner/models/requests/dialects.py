"""Adapts a prompt to what a provider needs. It is changed as the request leaves, and never stored."""

from hashlib import sha256

from pydantic_core import from_json, to_json

from clawbus_common.events.request_format import Prompt
from clawbus_common.events.session import Json
from clawbus_runner.models.catalogue.quirks import family_of
from clawbus_runner.models.catalogue.routes import Target

CACHED = {"cache_control": {"type": "ephemeral"}}
PORTABLE_FIELDS = ("role", "content", "tool_calls", "tool_call_id")


def for_target(
    prompt: Prompt, target: Target, *, takes_reasoning: bool = True
) -> tuple[list[Json], list[Json]]:
    """Returns copies of the prompt's messages and tools, as this provider needs them."""
    # litellm edits what it is given, and the originals belong to the session's cached state.
    # A trip through JSON copies them many times faster than `deepcopy`.
    messages, tools = from_json(to_json([prompt.messages, prompt.tools]))
    family = family_of(target.model_id)
    if target.route == "anthropic" or (
        target.is_claude and target.route in ("openrouter", "bedrock", "vertex_ai")
    ):
        _mark_for_cache(messages, tools)
    elif (
        target.route in ("openai", "deepseek", "moonshot") and family.wants_reasoning_back and takes_reasoning
    ):
        for message in messages:
            if message["role"] == "assistant" and not message.get("reasoning_content"):
                message["reasoning_content"] = " "
    elif target.route in ("openai", "mistral", "hosted_vllm") and family.strict_history:
        messages = _strict_history(messages)
    return messages, tools


def disable_storage(request: Json, *, may_reason: bool) -> None:
    """Changes a request for the Responses API so that nothing of it is stored.

    That API otherwise keeps each chat for 30 days. It would also make every tool argument required.
    """
    request["store"] = False
    if may_reason:
        request["include"] = ["reasoning.encrypted_content"]
    request["allowed_openai_params"] = [*request.get("allowed_openai_params", ()), "store", "include"]
    for tool in request["tools"] or ():
        tool["function"]["strict"] = False
    # An item without its content is a reference into the store.
    for message in request["messages"]:
        if items := message.get("reasoning_items"):
            message["reasoning_items"] = [item for item in items if item.get("encrypted_content")]
        if not message.get("reasoning_items"):
            message.pop("reasoning_content", None)


def reasoning_in(message: Json) -> list[object]:
    """Returns the reasoning and signatures that a message carries."""
    return [value for field, value in message.items() if field not in PORTABLE_FIELDS]


def without_reasoning(message: Json) -> Json:
    return {field: value for field, value in message.items() if field in PORTABLE_FIELDS}


def _strict_history(messages: list[Json]) -> list[Json]:
    """Rewrites a history for Mistral's rules: short call ids, no reasoning, and no user's message after a result."""

    def short(call_id: str) -> str:
        return (
            call_id if len(call_id) == 9 and call_id.isalnum() else sha256(call_id.encode()).hexdigest()[:9]
        )

    strict: list[Json] = []
    for message in map(without_reasoning, messages):
        for call in message.get("tool_calls", ()):
            call["id"] = short(call["id"])
        if message["role"] == "tool":
            message["tool_call_id"] = short(message["tool_call_id"])
        elif message["role"] == "user" and strict and strict[-1]["role"] == "tool":
            strict.append({"role": "assistant", "content": "…"})
        strict.append(message)
    return strict


def _mark_for_cache(messages: list[Json], tools: list[Json]) -> None:
    """Sets Claude's four cache marks: on the tools, the system prompt, the end, and where the last request ended.

    The last is needed because the provider looks only 20 blocks back from a mark, which one step with many calls
    can outrun.
    """
    answers = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    for index in {0, len(messages) - 1, *(index - 1 for index in answers[-1:])}:
        message = messages[index]
        if isinstance(message["content"], list):
            message["content"][-1] |= CACHED
        else:
            message |= CACHED
    if tools:
        tools[-1] |= CACHED
