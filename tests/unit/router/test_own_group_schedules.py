"""Whose turn a job or a heartbeat is, when its chat is the owner's own group."""

from datetime import UTC, datetime

from clawbus_common.config.schema import Config
from clawbus_common.config.sections.schedules import telegram_address
from clawbus_common.events.base import OWNER, Audience
from clawbus_common.events.schedules import Creator, Job, RunStarted
from clawbus_router.public import parse_schedule, why_paused
from clawbus_router.schedules import run_specs

NOW = datetime(2026, 1, 1, tzinfo=UTC)
RUN = RunStarted.model_construct(job="j", due=NOW, at=NOW)
SESSION = "agent:main:telegram:group:-5"
CONFIG = Config.model_validate(
    {
        "channels": {
            "telegram": {"botToken": "1:a", "allowFrom": [42, 43], "groups": {"-5": {"audience": "owner"}}}
        },
        "agents": {"defaults": {"heartbeat": {"target": "telegram", "to": "-5:topic:7"}}},
    }
)


def job_from_before_the_mark(sender):
    audience = Audience(kind="group", id="telegram:-5")
    return Job(
        id="j",
        fingerprint="f",
        name="j",
        text="Report.",
        schedule=parse_schedule(None, "1d", None, "UTC", NOW),
        session="main",
        agent_id="main",
        creator=Creator(audience=audience, sender=sender, agent_id="main", session_key=SESSION),
        to=telegram_address("default", "-5"),
    )


def test_a_heartbeat_for_the_group_is_the_owners():
    assert run_specs.for_heartbeat(CONFIG, CONFIG.agents.default, RUN).audience == OWNER


def test_anothers_job_is_paused_and_the_owners_older_one_goes_on_outside_the_owners_session():
    assert why_paused(CONFIG, job_from_before_the_mark("telegram:43"))
    own = job_from_before_the_mark("telegram:42")
    spec = run_specs.for_job(CONFIG, own, RUN)
    assert not why_paused(CONFIG, own) and spec.audience.kind == "group" and spec.session_key != SESSION
