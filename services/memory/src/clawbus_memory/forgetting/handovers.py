"""Deletes the copies of a session's files that other sessions were handed. This blocks."""

import shutil

from clawbus_common.access.attachments import INBOX
from clawbus_common.access.audiences import folders_for
from clawbus_common.access.handovers import marks_in, sender_mark
from clawbus_common.config.live import LiveConfig
from clawbus_memory.forgetting.inventory import SessionInventory


def delete_copies(config: LiveConfig, subject: str, session: SessionInventory) -> None:
    """Looks in every agent's inbox, since a copy may have been handed on."""
    for audience in {owner.audience for owner in session.folder_owners}:
        for agent in config.current.agents.all:
            workspace = folders_for(config.current, config.home, agent, audience).workspace
            for folder in list(workspace.glob(f"{INBOX}/*/*")):
                is_copy = sender_mark(subject) in marks_in(f"{folder.relative_to(workspace)}/")
                # A planted symlink must not lead the deletion elsewhere.
                if is_copy and folder.is_dir() and folder.resolve() == folder:
                    shutil.rmtree(folder)
