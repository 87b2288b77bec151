"""Memory: an agent's notes, to search, read and edit."""

import asyncio
from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from clawbus_bridge.dashboard.notebook import LARGEST_EDITED_NOTE, ChangedMeanwhile, Notebook
from clawbus_bridge.http.errors import ApiError
from clawbus_bridge.memory import SearchBody, search_memory
from clawbus_common.access.audiences import OWN_NOTES
from clawbus_common.home.files import FileMissing
from clawbus_common.runtime.service import Service


class NoteEdit(BaseModel):
    agent: str
    path: str
    text: Annotated[str, Field(max_length=LARGEST_EDITED_NOTE)]
    version: str | None
    """Of the note as it was read, and `None` for a new one."""


def routes(service: Service) -> APIRouter:
    router = APIRouter()

    def notebook(agent_id: str) -> Notebook:
        config = service.config.current
        if not (agent := config.agents.find(agent_id)):
            raise ApiError(404, config.agents.unknown(agent_id))
        return Notebook(config, service.config.home, agent)

    @router.get("/notes")
    async def notes(agent: str) -> dict[str, Any]:
        book = notebook(agent)
        return {
            "folders": ["memory", *(name for name in book.locations if name not in OWN_NOTES)],
            "notes": [
                {"path": each.path, "place": each.place, "changedAt": each.changed_at}
                for each in await asyncio.to_thread(book.entries)
            ],
        }

    @router.get("/note")
    async def read(agent: str, path: str) -> dict[str, Any]:
        try:
            return asdict(await asyncio.to_thread(notebook(agent).read, path))
        except FileMissing as error:
            raise ApiError(404, str(error)) from None

    @router.put("/note")
    async def save(edit: NoteEdit) -> dict[str, Any]:
        try:
            return asdict(
                await asyncio.to_thread(notebook(edit.agent).save, edit.path, edit.text, edit.version)
            )
        except ChangedMeanwhile as error:
            raise ApiError(409, str(error)) from None

    @router.post("/search")
    async def search(request: Request) -> dict[str, Any]:
        return await search_memory(service, SearchBody.parse(await request.body()))

    return router
