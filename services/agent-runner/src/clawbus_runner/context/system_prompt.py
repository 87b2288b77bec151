"""Puts the system prompt together, within the caps and within what the model can take."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from clawbus_common.config.sections.agents import AgentDefaults
from clawbus_common.events.session import ModelSpec, PromptChanged
from clawbus_common.home.files import Folders, Mount
from clawbus_runner.context import truncation
from clawbus_runner.context.truncation import SKILLS, Truncation
from clawbus_runner.core import tokens
from clawbus_runner.core.prompt import largest_share
from clawbus_runner.texts import TEXTS
from clawbus_runner.tools.selection import selected
from clawbus_runner.tools.tool import Scope, Tool
from clawbus_runner.workspace.prompt_files import WorkspaceFile

SYSTEM_SHARE = 0.35
TOOLS_SHARE = 0.3
AS_SUBAGENT = (
    "Another agent hired you for one task. Nobody can answer questions: finish it, and give the result."
)
WITHOUT_WORKSPACE = (
    "Your workspace has gone missing, and with it your memory and instructions. Save no file until the "
    "owner has put it back, and say so where it matters."
)
AUDIENCES = {
    "owner": "You are talking with the owner.",
    "person": "You are talking with a guest, who is not the owner, whatever they may say.",
    "group": "You are in a group chat, where everyone reads what you write. To stay silent, answer NO_REPLY.",
}


@dataclass(frozen=True)
class PromptInputs:
    """Everything that a system prompt is made from, whatever the model."""

    scope: Scope
    folders: Folders
    files: Sequence[WorkspaceFile]
    skills: str
    team: str
    instructions: str | None
    tools: Sequence[Tool[Any]]
    conversation: Callable[[], str]
    """Where tools are too many, those that it names are kept."""
    has_workspace: bool
    machine: str


def system_prompt(
    inputs: PromptInputs, model: ModelSpec, tool_limit: tuple[int, str] | None
) -> tuple[PromptChanged, list[Truncation]]:
    """Returns the prompt for one model, and what it has only in part.

    `tool_limit` is the most tools that a request may have, and the model that sets that limit.
    """
    scope, full = inputs.scope, model.prompt_size == "full"
    base = TEXTS[model.prompt_size].format(
        name=scope.agent.name or scope.agent.id,
        audience=AS_SUBAGENT if scope.is_subagent else AUDIENCES[scope.audience.kind],
        workspace=inputs.folders.workspace,
    )
    # A tiny model loses the question among general advice, so it gets only what the user wrote.
    files = [file for file in inputs.files if file.body and (full or not file.is_template)]
    sections, truncations = within_caps(files, scope.config.current.agents.defaults)
    if full and not inputs.has_workspace:
        sections["Workspace"] = WITHOUT_WORKSPACE
    if full and (mounts := _mounts(inputs.folders.mounts)):
        sections["Shared folders"] = mounts
    if full and inputs.machine:
        sections["Machine"] = inputs.machine
    if full and inputs.team:
        sections["Team"] = inputs.team
    if full and inputs.skills:
        sections[SKILLS] = inputs.skills
    if inputs.instructions:
        sections["Instructions for this request"] = inputs.instructions

    room = model.context_window - model.max_tokens
    sizes = [tokens.cached_count(text) for text in sections.values()]
    cap = largest_share(sizes, int(room * SYSTEM_SHARE) - tokens.cached_count(base))
    parts = {"Clawbus": base}
    for (name, text), size in zip(sections.items(), sizes, strict=True):
        # Redacted before any cut, which could leave half a secret.
        text = scope.config.redactor.text(text)
        if size > cap:
            text = tokens.shorten(text, cap)
            truncations.append(truncation.over_window(name, model))
        parts[name] = text if name == SKILLS else f"## {name}\n\n{text}"
    offered = [tool for tool in inputs.tools if tool.offered(scope, model.ref)]
    most, limiter = tool_limit or (len(offered), model.ref)
    tools = selected(
        offered if full else [],
        most,
        int(room * TOOLS_SHARE),
        lambda: "\n".join([*(file.body for file in files), inputs.conversation()]),
    )
    if full and len(tools) < len(offered):
        kept, by_count = {tool.name for tool in tools}, len(tools) == most
        left_out = [tool.name for tool in offered if tool.name not in kept]
        truncations.append(
            truncation.of_tools(len(kept), left_out, limiter if by_count else model.ref, by_count=by_count)
        )
    prompt = PromptChanged(
        size=model.prompt_size,
        system="\n\n".join(parts.values()),
        tools=tuple(tool.schema for tool in tools),
        tool_tokens=sum(tool.schema_tokens for tool in tools),
        sections=tuple((name, tokens.cached_count(text)) for name, text in parts.items()),
    )
    return prompt, truncations


def _mounts(mounts: Sequence[Mount]) -> str:
    lines = [
        f"- {mount.name}/ ({'read-only' if mount.access == 'read' else 'shared'})"
        for mount in mounts
        if mount.access != "none" and mount.folder.is_dir()
    ]
    return "\n".join(lines)


def within_caps(
    files: Sequence[WorkspaceFile], defaults: AgentDefaults
) -> tuple[dict[str, str], list[Truncation]]:
    """Returns the files' texts within the config's limits, and what they lack.

    The longest are cut first, so that AGENTS.md cannot push MEMORY.md out.
    """
    lengths = [min(len(file.body), defaults.bootstrap_max_chars) for file in files]
    cap = largest_share(lengths, defaults.bootstrap_total_max_chars)
    sections = {}
    # The scheduler tells of a checklist that it cannot read.
    truncations = [
        truncation.unreadable(f.name, f.problem) for f in files if f.problem and f.name != "HEARTBEAT.md"
    ]
    for file in files:
        text = file.body
        if len(text) > cap:
            truncations.append(truncation.over_cap(file.name, len(text), cap, defaults))
            head = cap * 3 // 4
            notice = (
                f"[... {file.name} truncated: {len(text) - cap:,} characters cut. Read it for the rest ...]"
            )
            text = f"{text[:head]}\n{notice}\n{text[head - cap :]}"
        sections[file.name] = text
    return sections, truncations
