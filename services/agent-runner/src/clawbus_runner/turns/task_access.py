"""The folders that a turn has besides its own: granted ones, the desktop, or all of them."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from clawbus_common.events.grants import Grant
from clawbus_common.home.files import Folders
from clawbus_runner.context.turn_context import TurnContext
from clawbus_runner.core.state import Turn
from clawbus_runner.sandbox.grants import combined, output_folders, standing_grants
from clawbus_runner.team.task_grants import grants_of_task
from clawbus_runner.tools.builtin.exec_permission import is_unconfined


def folders_with(context: TurnContext, approved: Iterable[Grant]) -> Folders:
    """Returns the folders of a turn that has these grants. Only the owner's turns gain any."""
    scope, folders = context.scope, context.folders
    if scope.audience.kind != "owner":
        return folders
    config, home = context.config, scope.config.home
    grants = (*standing_grants(config, home, scope.agent), *approved)
    opened = combined([grant for grant in grants if not grant.prefix])
    folders = replace(
        folders,
        writable=(*folders.writable, *map(Path, opened.folders), *output_folders(config, home)),
        files=tuple(map(Path, opened.files)),
    )
    # Unconfined commands have the machine's own HOME and /tmp.
    return replace(folders, unconfined=True, home=None, tmp=None) if is_unconfined(scope) else folders


async def folders_of(context: TurnContext, turn: Turn) -> Folders:
    """Returns all the folders that a turn's file tools have now."""
    return folders_with(context, await grants_of_task(context.resources.log, turn.origin.cause))


def make_missing(grant: Grant) -> None:
    """Makes the folders that were granted before they existed, as for a clone. Only what exists can be opened."""
    for folder in map(Path, grant.folders):
        if folder.resolve() == folder:
            with suppress(FileExistsError):
                folder.mkdir(parents=True)
