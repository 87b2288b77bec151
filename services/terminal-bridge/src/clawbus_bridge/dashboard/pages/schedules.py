"""Schedules: what `clawbus cron` does."""

from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from clawbus_common.access.recipients import recipient
from clawbus_common.contracts.schedules import (
    ADD_JOB,
    BY_OWNER,
    LIST_JOBS,
    REMOVE_JOB,
    RUN_JOB,
    AddJobRequest,
    JobActionRequest,
    ListJobsRequest,
    owners_origin,
)
from clawbus_common.events.schedules import JobSession
from clawbus_common.runtime.service import Service


class NewJob(BaseModel):
    """The options of `clawbus cron add`."""

    message: str
    name: str | None = None
    at: str | None = None
    every: str | None = None
    cron: str | None = None
    tz: str | None = None
    to: str | None = None
    session: JobSession | None = None
    agent: str | None = None
    model: str | None = None


def routes(service: Service) -> APIRouter:
    router = APIRouter()

    @router.get("")
    async def jobs() -> dict[str, Any]:
        config, listed = (
            service.config.current,
            await LIST_JOBS.call(service.log, ListJobsRequest(by=BY_OWNER)),
        )
        return {
            "jobs": [
                job.as_json() | {"onceAt": job.once_at, "everySeconds": job.every_seconds, "cron": job.cron}
                for job in listed.jobs
            ],
            "agents": [agent.id for agent in config.agents.all],
            "models": list(config.known_models),
            "tz": str(config.timezone),
            "isOwnersTz": config.agents.defaults.user_timezone is not None,
            "hasChat": config.owners_chat(config.agents.default.id) is not None,
        }

    @router.post("")
    async def add(new: NewJob) -> dict[str, Any]:
        request = AddJobRequest(
            creator=BY_OWNER,
            origin=owners_origin("dashboard"),
            text=new.message,
            zone=new.tz,
            agent_id=new.agent,
            to=recipient(service.config.current, new.to, None, new.agent) if new.to else None,
            **new.model_dump(include={"name", "at", "every", "cron", "session", "model"}),
        )
        return (await ADD_JOB.call(service.log, request)).as_json()

    @router.post("/{job}/run")
    async def run(job: str) -> dict[str, Any]:
        return (await RUN_JOB.call(service.log, _chosen(job))).as_json()

    @router.delete("/{job}")
    async def remove(job: str) -> dict[str, Any]:
        return (await REMOVE_JOB.call(service.log, _chosen(job))).as_json()

    return router


def _chosen(job: str) -> JobActionRequest:
    return JobActionRequest(by=BY_OWNER, origin=owners_origin("dashboard"), job=job)
