"""The commands that show or change how a session's turns are answered."""

from typing import get_args

from clawbus_common.events.session import Thinking
from clawbus_common.events.steering import CommandAnswered, Verbosity
from clawbus_runner.slash_commands.invocation import Invocation, choose, listed


def named_model(call: Invocation) -> str | None:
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
        return call.answer(
            f"The model is now {ref or config.model_chain(call.context.scope.agent)[0]}.", model=ref
        )
    known = config.known_models
    return call.answer(
        f"The model is {call.context.settings.models[0].ref}. Configured:\n{listed(list(known))}"
    )


async def think(call: Invocation) -> CommandAnswered:
    if not call.argument:
        return call.answer(f"Thinking is {call.context.settings.thinking or 'left to the model'}.")
    call.require_owner()
    level = choose(call.argument, (*get_args(Thinking), "default"))
    return call.answer(f"Thinking is now {level}.", thinking=None if level == "default" else level)


async def verbose(call: Invocation) -> CommandAnswered:
    if not call.argument:
        level = call.context.state.preferences.verbose or call.context.config.agents.defaults.verbose_default
        return call.answer(f"Verbose is {level}. It can be: {', '.join(get_args(Verbosity))}.")
    level = choose(call.argument, get_args(Verbosity))
    return call.answer(f"Verbose is now {level}.", verbose=level)
