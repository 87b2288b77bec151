"""Has the bridge save a file for the user of a voice device, which can show none."""

import asyncio
from pathlib import PurePath

from clawbus_common.bus.log import Log
from clawbus_common.contracts.devices import SAVE_FILE, FileSaved, FileToSave
from clawbus_common.runtime.service import is_ready
from clawbus_common.text.i18n import translate

BRIDGE_WAIT_SECONDS = 30


async def save_file(log: Log, file: FileToSave) -> FileSaved:
    """Saves a file in the first of `terminals.outputDirs`. Saving it again changes nothing."""
    # After a restart, a runner can be at work before the bridge is.
    for _ in range(BRIDGE_WAIT_SECONDS):
        if await is_ready(log, "terminal-bridge"):
            break
        await asyncio.sleep(1)
    return await SAVE_FILE.call(log, file)


def receipt_for(saved: FileSaved, language: str) -> str:
    if saved.is_desktop:
        return translate(language, "{name} is on your desktop.", name=saved.name)
    folder = PurePath(saved.folder).name
    return translate(language, "{name} is in the folder {folder}.", name=saved.name, folder=folder)
