"""The commands that only tell something."""

from clawbus_common.contracts.costs import COSTS, CostRequest
from clawbus_common.events.steering import CommandAnswered
from clawbus_common.text.slash_commands import COMMANDS
from clawbus_runner.core import history, steering
from clawbus_runner.core.prompt import fixed_tokens
from clawbus_runner.slash_commands.invocation import Invocation, listed


async def status(call: Invocation) -> CommandAnswered:
    context, state = call.context, call.context.state
    await context.check_budgets()
    primary, *fallbacks = context.settings.models
    used = fixed_tokens((await context.prompts())[0]) + history.size(state.history)
    doing = "idle"
    if state.turn:
        question = state.turn.question
        doing = (
            f"waiting for /approve {question.needed.code}"
            if question
            else f"working, step {state.turn.steps + 1}"
        )
    waiting = sum(steering.timing(each.message) != "at_once" for each in state.queue)
    lines = [
        f"Session: {context.scope.session_key}",
        f"Model: {primary.ref}"
        + (f", then {', '.join(model.ref for model in fallbacks)}" if fallbacks else ""),
        f"Thinking: {context.settings.thinking or 'as the model likes'}",
        f"Context: about {used:,} of {primary.context_window:,} tokens ({used / primary.context_window:.0%})",
        f"Used so far: {state.usage.input_tokens:,} tokens in, {state.usage.output_tokens:,} out",
        f"Now: {doing}; messages waiting: {waiting}",
        *(
            f"Waiting for {work.began.message.agent_id}: {work.began.label}"
            for work in state.work.values()
            if not work.report
        ),
        *(f"Begun: {line}" for line in state.ongoing.values()),
    ]
    if context.scope.audience.kind == "owner" and (problem := context.scope.config.problem):
        lines.append(f"The last good config is in use. {problem}")
    return call.answer(listed(lines))


async def usage(call: Invocation) -> CommandAnswered:
    """The owner sees everything. Anyone else, and the owner in a group, sees only that audience's share."""
    context, ledger = call.context, call.context.resources.models.ledger
    audience, today = context.scope.audience, ledger.today
    only = None if audience.kind == "owner" else str(audience)
    report = await COSTS.call(call.log, CostRequest(since=today.replace(day=1), audience=only), timeout=10)
    lines = [
        f"Today: {next((row.in_words() for row in report.by['day'] if row.name == str(today)), 'nothing')}"
    ]
    lines.append(f"This month: {report.total.in_words()}")
    balances = await ledger.balances()
    limits = [limit for limit in context.limits() if limit.kind != "turn" and limit.is_visible]
    lines += [f"Budget: {limit.standing(balances)}" for limit in limits]
    text = listed(lines)
    for group in () if only else ("day", "agent", "model", "person", "task"):
        rows = report.by[group][-7:] if group == "day" else report.by[group][:5]
        if rows:
            text += f"\n\nBy {group}:\n{listed([f'{row.name}: {row.in_words()}' for row in rows])}"
    return call.answer(text)


async def context_use(call: Invocation) -> CommandAnswered:
    prompt, entries = (await call.context.prompts())[0], call.context.state.history
    tools = prompt.tool_tokens
    results = sum(entry.tokens for entry in entries if entry.event.type == "tool.finished")
    parts = [
        *prompt.sections,
        (f"{len(prompt.tools)} tools", tools),
        ("Conversation", history.size(entries) - results),
        ("Tool results", results),
    ]
    window = call.context.settings.models[0].context_window
    heading = f"About {sum(size for _, size in parts):,} of {window:,} tokens:\n"
    return call.answer(heading + listed([f"{name}: {size:,}" for name, size in parts]))


async def tools(call: Invocation) -> CommandAnswered:
    context = call.context
    offered = [tool["function"]["name"] for tool in (await context.prompts())[0].tools]
    text = f"Tools: {', '.join(f'`{name}`' for name in offered) or 'none'}"
    if left_out := [name for name in await context.tools() if name not in offered]:
        text += f"\n\nToo much for this model: {', '.join(f'`{name}`' for name in left_out)}"
    if context.scope.audience.kind == "owner":
        text += "".join(
            f"\n\nMCP server {name}: {cause}" for name, cause in context.resources.mcp.problems().items()
        )
    return call.answer(text)


async def skill(call: Invocation) -> CommandAnswered:
    lines = [f"{each.name}: {each.description[:100]}" for each in call.context.skills if each.user_invocable]
    return call.answer(
        f"Use one with `/skill NAME REQUEST`.\n{listed(lines)}" if lines else "There are no skills here."
    )


async def whoami(call: Invocation) -> CommandAnswered:
    message, scope = call.message, call.context.scope
    lines = [
        f"You: {message.reply_to.channel}:{message.sender.id}, {'the owner' if message.from_owner else 'a guest'}",
        f"Agent: {scope.agent.id}",
        f"Session: {scope.session_key}",
        f"Audience: {scope.audience}",
    ]
    return call.answer(listed(lines))


async def show_help(call: Invocation) -> CommandAnswered:
    chinese = call.context.config.language == "zh"
    lines = [
        f"{f'/{name} {command.usage}'.strip()}: {command.chinese if chinese else command.english}"
        for name, command in COMMANDS.items()
    ]
    return call.answer(listed(lines))
