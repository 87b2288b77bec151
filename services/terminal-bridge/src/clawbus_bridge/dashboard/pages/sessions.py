"""The Sessions page: search, timeline, waterfall, prompt, fork and rerun."""

import asyncio
from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field
from starlette.requests import ClientDisconnect

from clawbus_bridge.dashboard import timeline
from clawbus_bridge.dashboard.live import live
from clawbus_bridge.dashboard.prompt_parts import prompt_at
from clawbus_bridge.dashboard.waterfall import Waterfall, total_usd, waterfall_of
from clawbus_bridge.http.errors import ApiError
from clawbus_common.contracts.memory import (
    FIND_SESSIONS,
    SESSIONS_OF_CAUSE,
    CauseRequest,
    FoundSessions,
    SessionSearchRequest,
)
from clawbus_common.events import subjects
from clawbus_common.events.base import Frozen
from clawbus_common.events.codec import Record
from clawbus_common.events.forgetting import SessionForgotten
from clawbus_common.events.session import Json
from clawbus_common.history import forks
from clawbus_common.history.lineage import history_of
from clawbus_common.runtime.service import Service
from clawbus_common.text.i18n import tr

PAGE = 100

Seq = Annotated[int, Field(ge=1, lt=2**63)]
Cause = Annotated[str, Query(max_length=2000)]


class ForkBody(Frozen):
    key: str
    at: Seq | None = None


class RerunBody(Frozen):
    key: str
    model: str | None = None
    todays_workspace: bool = False


def routes(service: Service) -> APIRouter:
    router, log = APIRouter(), service.log

    async def newest(key: str) -> Record:
        last = await log.last(subjects.session(key))
        if last is None or isinstance(last.event, SessionForgotten):
            raise ApiError(404, tr("There is no session {key!r}. It may have been forgotten.", key=key[:200]))
        return last

    async def event_at(key: str, seq: int) -> Record:
        record = await log.get((await newest(key)).subject, seq)
        if record is None:
            raise ApiError(404, tr("The session {key!r} has no event {seq}.", key=key[:200], seq=seq))
        return record

    @router.get("")
    async def find(query: Annotated[SessionSearchRequest, Query()]) -> FoundSessions:
        return await FIND_SESSIONS.call(log, query)

    @router.get("/models")
    async def models() -> list[str]:
        return service.config.current.known_models

    @router.get("/events")
    async def events(key: str, until: Seq | None = None) -> Json:
        """The newest events, or those up to `until`. `earlier` is the `until` of the page before."""
        last = await (event_at(key, until) if until else newest(key))
        records = await timeline.page_before(log, last, PAGE + 1)
        return {
            "events": [timeline.entry_of(record) for record in records[-PAGE:]],
            "earlier": records[0].seq if len(records) > PAGE else None,
        }

    @router.get("/later")
    async def later(key: str, after: Seq) -> Json:
        records = await timeline.page_after(log, await event_at(key, after), PAGE + 1)
        return {
            "events": [timeline.entry_of(record) for record in records[:PAGE]],
            "more": len(records) > PAGE,
        }

    @router.get("/live")
    async def follow(request: Request, key: str, after: Seq) -> Response:
        return live(request, timeline.follow(log, subjects.session(key), after))

    @router.get("/event")
    async def event(key: str, seq: Seq) -> Json:
        return timeline.whole(await event_at(key, seq))

    @router.get("/cost")
    async def cost(cause: Cause) -> Json:
        return {"usd": total_usd(await SESSIONS_OF_CAUSE.call(log, CauseRequest(cause=cause)))}

    @router.get("/waterfall")
    async def waterfall(cause: Cause) -> Waterfall:
        return await waterfall_of(log, cause)

    @router.get("/prompt")
    async def prompt(key: str, at: Seq) -> Json:
        async with aclosing(history_of(log, (await newest(key)).subject)) as records:
            found = await prompt_at(records, at)
        if found is None:
            raise ApiError(
                404, tr("The session {key!r} has no model request up to event {at}.", key=key[:200], at=at)
            )
        return found

    @router.post("/fork")
    async def fork(body: ForkBody) -> Json:
        return {"key": await forks.fork(log, body.key, body.at)}

    @router.get("/comparison")
    async def comparison(key: str) -> forks.Comparison:
        return await forks.comparison_of(log, key)

    @router.post("/rerun")
    async def rerun(request: Request, body: RerunBody) -> forks.Comparison:
        running = asyncio.create_task(
            forks.rerun(log, body.key, model=body.model, todays_workspace=body.todays_workspace)
        )
        # The body has been read, so all that can still come is a hang-up. Nobody pays for turns after that.
        leaving = asyncio.ensure_future(request.receive())
        try:
            await asyncio.wait([running, leaving], return_when=asyncio.FIRST_COMPLETED)
            if not running.done():
                raise ClientDisconnect
            return running.result()
        finally:
            running.cancel()
            leaving.cancel()

    return router
