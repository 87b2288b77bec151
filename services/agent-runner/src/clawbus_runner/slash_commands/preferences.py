"""The commands that show or change how a session's turns are answered."""

from typing import get_args

from clawbus_common.events.session import Thinking
from clawbus_common.events.steering import CommandAnswered, Verbosity
from clawbus_common.text.i18n import tr
from clawbus_runner.slash_commands.invocation import Invocation, choose, listed


def named_model(call: Invocation) -> str | None:
    """Returns the model that the owner's argument names, or None for the agent's usual one."""
    call.require_owner()
    if call.argument.lower() in ("default", "reset"):
        return None
    ref = call.context.config.model_ref(call.argument)
    for each in call.context.config.models_named(ref):
        call.context.resources.models.check(each)
    return ref


async def model(call: Invocation) -> CommandAnswered:
    config = call.context.config
    if call.argument and call.argument.lower() not in ("list", "status"):
        ref = named_model(call)
        shown = ref or config.model_chain(call.context.scope.agent)[0]
        return call.answer(tr("The model is now {model}.", model=shown), model=ref)
    current, known = call.context.settings.models[0].ref, listed(list(config.known_models))
    return call.answer(tr("The model is {model}. Configured:\n{list}", model=current, list=known))


async def think(call: Invocation) -> CommandAnswered:
    if not call.argument:
        if current := call.context.settings.thinking:
            return call.answer(tr("Thinking is {level}.", level=current))
        return call.answer(tr("Thinking is left to the model."))
    call.require_owner()
    level = choose(call.argument, (*get_args(Thinking), "default"))
    return call.answer(
        tr("Thinking is now {level}.", level=level), thinking=None if level == "default" else level
    )


async def verbose(call: Invocation) -> CommandAnswered:
    if not call.argument:
        level = call.context.state.preferences.verbose or call.context.config.agents.defaults.verbose_default
        choices = ", ".join(get_args(Verbosity))
        return call.answer(tr("Verbose is {level}. It can be: {choices}.", level=level, choices=choices))
    level = choose(call.argument, get_args(Verbosity))
    return call.answer(tr("Verbose is now {level}.", level=level), verbose=level)
