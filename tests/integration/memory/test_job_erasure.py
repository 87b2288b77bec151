"""A job's text goes with the job, and a job outlasts its idle chat."""

from datetime import UTC, datetime

import pytest

from clawbus_common.contracts.memory import ForgetIdleRequest, forget_session
from tests.fakes.provider import Failure, call
from tests.integration.memory.disk import holding, new_marker
from tests.integration.memory.test_forget import forget, key_of
from tests.support.harness import until


async def add(gateway, *options):
    return (await gateway.run("cron", "add", "--json", *options)).json()["id"]


async def jobs(gateway):
    return {job["id"]: job for job in (await gateway.run("cron", "list", "--json")).json()}


async def has_ended(gateway, job):
    return [event for event in await gateway.events("run.ended") if event.run.job == job]


async def test_a_removed_jobs_text_is_gone_when_the_command_returns(gateway):
    home, marker, kept = gateway.home.root, new_marker(), new_marker()
    other = await add(gateway, "--at", "300d", "-m", kept)
    job = await add(gateway, "--at", "300d", "-m", marker)
    assert holding(home, marker)
    assert (await gateway.run("cron", "remove", job)).code == 0
    assert holding(home, marker) == set()
    assert (await jobs(gateway))[other]["message"] == kept
    await gateway.use_tools(("cron", {"action": "remove", "id": other}), user="removes")
    assert holding(home, kept) == set()


@pytest.mark.parametrize("fails", [False, True])
async def test_a_removed_job_leaves_its_results_and_not_its_text(channel, bot, fails):
    gateway, marker = channel.clawbus, new_marker()
    await channel.exchange(42, "hello")
    gateway.provider.script = lambda _: Failure(400, "No.") if fails else "The news."
    job = await add(gateway, "--every", "1d", "--session", "isolated", "-m", marker, "--to", "telegram:42")
    await gateway.run("cron", "run", job)
    await until(lambda: has_ended(gateway, job))
    await gateway.run("sessions", "list")
    assert {path.split("/")[0] for path in holding(gateway.home.root, marker)} == {"log", "projections"}
    await gateway.run("cron", "remove", job)
    await until(lambda: not holding(gateway.home.root, marker))
    if not fails:
        bot.say(42, "go on")
        await until(lambda: "go on" in gateway.provider.requests[-1])
        assert "The news." in gateway.provider.requests[-1]


async def test_a_job_that_removes_itself_keeps_its_task_until_the_run_ends(channel, bot):
    gateway, marker = channel.clawbus, new_marker()
    bot.meet(42)
    job = await add(gateway, "--every", "1d", "--session", "isolated", "-m", marker, "--to", "telegram:42")
    gateway.provider.play(call("cron", action="remove", id=job), "Done for good.")
    await gateway.run("cron", "run", job)
    assert await bot.texts(42, 1) == ["Done for good."]
    assert marker in gateway.provider.requests[-1] and "Removed" in gateway.provider.requests[-1].results[0]
    await until(lambda: not holding(gateway.home.root, marker))


async def test_a_reminder_that_has_fired_is_only_in_its_chat(channel, bot):
    gateway, marker = channel.clawbus, new_marker()
    bot.meet(42)
    await add(gateway, "--at", "1s", "-m", marker, "--to", "telegram:42")
    assert await bot.texts(42, 1) == [marker]
    await forget(gateway, f"agent:main:telegram:{channel.account}:direct:42")
    await until(lambda: not holding(gateway.home.root, marker))


async def test_forgetting_by_key_lists_the_jobs_before_it_asks(gateway, user):
    marker = new_marker()
    await gateway.use_tools(("cron", {"action": "add", "at": "300d", "message": marker}), user=user)
    (job,) = (id_ for id_, job in (await jobs(gateway)).items() if job["message"] == marker)
    refused = await gateway.run("forget", key_of(user))
    assert refused.code == 1 and f"the job {job}: {marker}" in refused.err and job in await jobs(gateway)
    erased = (await gateway.run("forget", key_of(user), "--yes", "--json")).json()
    assert erased["jobs"] == [{"id": job, "name": marker}]
    assert job not in await jobs(gateway) and holding(gateway.home.root, marker) == set()


async def test_jobs_outlast_their_idle_chat_and_still_fire_there(channel, bot):
    gateway, said, reminder, task = channel.clawbus, new_marker(), new_marker(), new_marker()
    key = f"agent:main:telegram:{channel.account}:direct:42"
    gateway.provider.play(
        call("cron", action="add", every="300d", message=reminder),
        call("cron", action="add", every="300d", message=task, session="main"),
        "Set.",
    )
    bot.say(42, said)
    await channel.outcomes(42, 1)
    async with gateway.log() as log:
        erased = await forget_session(log, ForgetIdleRequest(since=datetime.now(UTC)))
    assert key in erased.sessions and holding(gateway.home.root, said) == set()

    ours = {job["message"]: id_ for id_, job in (await jobs(gateway)).items()}
    for text in (reminder, task):
        assert (await gateway.run("cron", "run", ours[text])).code == 0
        await bot.until(lambda text=text: any(text in sent.text for sent in bot.sent_to(42)))
        await until(lambda text=text: has_ended(gateway, ours[text]))

    async with gateway.log() as log:
        assert key in (await forget_session(log, ForgetIdleRequest(since=datetime.now(UTC)))).sessions
    assert {job.id for job in (await forget(gateway, key)).jobs} == {ours[reminder], ours[task]}
    assert holding(gateway.home.root, reminder) == holding(gateway.home.root, task) == set()
