"""The commands that only tell something."""

from clawbus_common.contracts.costs import COSTS, CostRequest
from clawbus_common.events.steering import CommandAnswered
from clawbus_common.text.i18n import tr, translatable
from clawbus_common.text.slash_commands import COMMANDS
from clawbus_runner.core import history, steering
from clawbus_runner.core.prompt import fixed_tokens
from clawbus_runner.core.state import State
from clawbus_runner.slash_commands.invocation import Invocation, listed
from clawbus_runner.team.transcripts import open_work

USAGE_HEADINGS = {
    "day": translatable("By day:"),
    "agent": translatable("By agent:"),
    "model": translatable("By model:"),
    "person": translatable("By person:"),
    "task": translatable("By task:"),
}


async def status(call: Invocation) -> CommandAnswered:
    context, state = call.context, call.context.state
    await context.check_budgets()
    primary, *fallbacks = context.settings.models
    used = fixed_tokens((await context.prompts())[0]) + history.size(state.history)
    thinking, window = context.settings.thinking, primary.context_window
    audience = context.scope.audience
    others = ", ".join(model.ref for model in fallbacks)
    lines = [
        tr("Session: {key}", key=context.scope.session_key),
        tr("Model: {model}, then {fallbacks}", model=primary.ref, fallbacks=others)
        if fallbacks
        else tr("Model: {model}", model=primary.ref),
        tr("Thinking: {level}", level=thinking) if thinking else tr("Thinking: as the model likes"),
        tr(
            "Context: about {used:,} of {window:,} tokens ({share:.0%})",
            used=used,
            window=window,
            share=used / window,
        ),
        tr(
            "Used so far: {input:,} tokens in, {output:,} out",
            input=state.usage.input_tokens,
            output=state.usage.output_tokens,
        ),
        _activity(state),
        *(
            tr("Waiting for {agent}: {task}", agent=work.began.message.agent_id, task=work.began.label)
            for work in open_work(state, audience)
        ),
        *(tr("Begun: {work}", work=line) for line in state.ongoing.values() if state.audience == audience),
    ]
    if audience.kind == "owner" and (problem := context.scope.config.problem):
        lines.append(tr("The last good config is in use. {problem}", problem=problem))
    return call.answer(listed(lines))


def _activity(state: State) -> str:
    count = sum(steering.timing(each.message) != "at_once" for each in state.queue)
    if not state.turn:
        return tr("Now: idle; messages waiting: {count}", count=count)
    if question := state.turn.question:
        return tr(
            "Now: waiting for /approve {code}; messages waiting: {count}",
            code=question.needed.code,
            count=count,
        )
    return tr("Now: working, step {step}; messages waiting: {count}", step=state.turn.steps + 1, count=count)


async def usage(call: Invocation) -> CommandAnswered:
    """Handles `/usage`. Anyone but the owner, and the owner in a group, sees only that audience's share."""
    context, ledger = call.context, call.context.resources.models.ledger
    audience, today = context.scope.audience, ledger.today
    only = None if audience.kind == "owner" else str(audience)
    report = await COSTS.call(call.log, CostRequest(since=today.replace(day=1), audience=only), timeout=10)
    spent_today = next((row.in_words() for row in report.by["day"] if row.name == str(today)), None)
    lines = [
        tr("Today: {spent}", spent=spent_today) if spent_today else tr("Today: nothing"),
        tr("This month: {spent}", spent=report.total.in_words()),
    ]
    balances = await ledger.balances()
    limits = [limit for limit in context.limits() if limit.kind != "turn" and limit.is_visible]
    lines += [tr("Budget: {standing}", standing=limit.standing(balances)) for limit in limits]
    text = listed(lines)
    for group in () if only else USAGE_HEADINGS:
        rows = report.by[group][-7:] if group == "day" else report.by[group][:5]
        if rows:
            text += f"\n\n{tr(USAGE_HEADINGS[group])}\n{listed([f'{row.name}: {row.in_words()}' for row in rows])}"
    return call.answer(text)


async def context_use(call: Invocation) -> CommandAnswered:
    """Handles `/context`: shows how many tokens each part of the prompt takes."""
    prompt, entries = (await call.context.prompts())[0], call.context.state.history
    tools = prompt.tool_tokens
    results = sum(entry.tokens for entry in entries if entry.event.type == "tool.finished")
    parts = [
        *prompt.sections,
        (tr("{count} tools", count=len(prompt.tools)), tools),
        (tr("Conversation"), history.size(entries) - results),
        (tr("Tool results"), results),
    ]
    window = call.context.settings.models[0].context_window
    heading = tr("About {used:,} of {window:,} tokens:", used=sum(size for _, size in parts), window=window)
    return call.answer(heading + "\n" + listed([f"{name}: {size:,}" for name, size in parts]))


async def tools(call: Invocation) -> CommandAnswered:
    context = call.context
    offered = [tool["function"]["name"] for tool in (await context.prompts())[0].tools]
    parts = [tr("Tools: {names}", names=_in_backticks(offered) or tr("none"))]
    if left_out := [name for name in await context.tools() if name not in offered]:
        parts.append(tr("Too much for this model: {names}", names=_in_backticks(left_out)))
    if context.scope.audience.kind == "owner":
        problems = context.resources.mcp.problems().items()
        parts += [tr("MCP server {name}: {cause}", name=name, cause=cause) for name, cause in problems]
    return call.answer("\n\n".join(parts))


async def skill(call: Invocation) -> CommandAnswered:
    lines = [f"{each.name}: {each.description[:100]}" for each in call.context.skills if each.user_invocable]
    return call.answer(
        tr("Use one with `/skill NAME REQUEST`.\n{list}", list=listed(lines))
        if lines
        else tr("There are no skills here.")
    )


async def whoami(call: Invocation) -> CommandAnswered:
    message, scope = call.message, call.context.scope
    who = f"{message.reply_to.channel}:{message.sender.id}"
    lines = [
        tr("You: {who}, the owner", who=who) if message.from_owner else tr("You: {who}, a guest", who=who),
        tr("Agent: {agent}", agent=scope.agent.id),
        tr("Session: {key}", key=scope.session_key),
        tr("Audience: {audience}", audience=scope.audience),
    ]
    return call.answer(listed(lines))


async def group(call: Invocation) -> CommandAnswered:
    """Answers a `/group` that came from a guest or from outside a group. A channel answers the others."""
    return call.answer(tr("Only the owner can use /group, in the group that it is for."))


async def show_help(call: Invocation) -> CommandAnswered:
    lines = [
        f"{f'/{name} {command.usage}'.strip()}: {tr(command.description)}"
        for name, command in COMMANDS.items()
    ]
    return call.answer(listed(lines))


def _in_backticks(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)
