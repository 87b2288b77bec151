import pytest

from tests.fakes.provider import call
from tests.system.teams.scripts import TIERS, following, init_team, note, prompt_size, spawn_agents, speaker

LOG = "memory/shared/decisions.md"


async def test_each_of_the_three_answers_on_its_own_bot_once_it_has_a_token(gateway, telegram):
    gateway.configure(**TIERS, channels={"telegram": {"apiRoot": telegram.url, "allowFrom": [42]}})
    await init_team(gateway, "trio")
    gateway.provider.script = lambda request: f"{speaker(request)} on {request.model}"
    for agent, tier in {"work": "high", "study": "mid", "main": "mid"}.items():
        bot = telegram.add_bot()
        added = await gateway.run("agents", "add", agent, "--bot-token", bot.token)
        assert added.code == 0, added.err
        assert bot.token not in gateway.home.config_file.read_text()
        bot.say(42, "hi")
        assert await bot.texts(42, 1) == [f"{agent} on {tier}"]
    assert ["first conversation" in request for request in gateway.provider.requests] == [False, False, True]
    again = await gateway.run("agents", "add", "work", "--bot-token", "7:another")
    assert again.code == 1 and "accounts.work.botToken" in again.err
    gateway.configure()


async def test_main_alone_writes_the_decision_log_and_the_others_propose_and_read(gateway):
    await init_team(gateway, "trio")
    work = [
        note(LOG, "Work decided."),
        call("sessions_send", agentId="main", message="Use Hexo."),
        lambda request: " | ".join(request.results),
    ]
    main = [lambda request: note(LOG, request.text), "Logged."]
    gateway.provider.script = following({"work": work, "main": main})
    answer = await gateway.ask("Choose a blog engine", model="clawbus/work")
    assert "Only the agent main writes shared memory" in answer and answer.endswith("Logged.")
    log, private = await gateway.use_tools(
        ("read", {"path": LOG}), ("read", {"path": "../workspace-work/MEMORY.md"}), model="clawbus/study"
    )
    assert "Use Hexo." in log and "Work decided." not in log and "outside the workspace" in private


async def test_the_user_sees_a_colleagues_work_only_through_main(gateway):
    await init_team(gateway, "trio")
    main = [spawn_agents("study", task="A plan"), "Asked.", lambda request: f"Reviewed: {request.text}"]
    gateway.provider.script = following({"main": main, "study": ["five stages"]})
    assert await gateway.ask("Plan my Python studies") == "Reviewed: five stages"


@pytest.mark.parametrize(("language", "role"), [("zh", "陪伴与把关"), ("en", "companion and reviewer")])
async def test_mains_prompt_names_its_role_and_colleagues_and_stays_small(gateway, language, role):
    await init_team(gateway, "trio", "--language", language)
    await gateway.ask("hi")
    (request,) = gateway.provider.requests
    assert role in request and "- work (sessions_spawn, sessions_send)" in request
    assert prompt_size(request) <= 12_000
