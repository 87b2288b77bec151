"""A Chinese home gets the runner's own words in Chinese, while the model gets tools' results in English."""

import re

import pytest

from clawbus_common.text.slash_commands import COMMANDS
from tests.fakes.provider import call
from tests.fakes.telegram_files import document

HAN = re.compile("[\u4e00-\u9fff]")


@pytest.fixture
def workspace(gateway):
    return gateway.new_agent(config={"language": "zh"})


@pytest.mark.parametrize(
    ("verdict", "answer"),
    [
        ("once", "已批准，仅此一次。"),
        ("task", "已批准，本次任务内有效。"),
        ("always", "已批准，今后一直有效。"),
        ("deny", "已拒绝。"),
    ],
)
async def test_an_approval_is_asked_for_and_confirmed(channel, bot, tmp_path, verdict, answer):
    channel.configure(config={"language": "zh"})
    command = f"touch {tmp_path}/{{a}}"
    channel.provider.play(call("exec", command=command, needs={"folders": [str(tmp_path)]}), "done")
    bot.say(42, "go")
    (question,) = await bot.texts(42, 1)
    assert question.startswith("main 请求运行：") and command in question and f"读写 {tmp_path}" in question
    assert all(word in question for word in ("once", "task", "always", "deny", "30 分钟"))
    bot.say(42, f"{re.search('/approve [0-9a-f]{8}', question)[0]} {verdict}")
    assert sorted((await bot.texts(42, 3))[1:]) == ["done", answer]


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() - {"compact", "reset"}))
async def test_each_slash_command_answers_in_chinese(gateway, workspace, user, name):
    reply = await gateway.say_live(f"/{name}", session=user)
    assert HAN.search(reply.text.partition("\n")[0]), reply.text


async def test_what_tools_return_stays_english(gateway, workspace):
    results = await gateway.use_tools(
        ("read", {"path": "../clawbus.json"}),
        ("subagents", {}),
        ("exec", {"command": "ls", "needs": {"folders": [".."]}}),
        ("memory_search", {"query": "anything"}),
    )
    assert [result for result in results if HAN.search(result)] == []
    assert "outside the workspace" in results[0] and "keys or log" in results[2]


async def test_the_memory_service_and_its_query_process_answer_in_chinese(gateway, workspace):
    assert "只能读取" in (await gateway.run("sql", "DROP VIEW turns")).err
    assert "没有会话" in (await gateway.run("forget", "agent:main:nobody", "--yes")).err


async def test_an_attachment_that_cannot_be_read_is_explained(channel, bot):
    channel.configure(config={"language": "zh"})
    bot.say(42, "", **document(bot, "报告.pdf", b"%PDF-1.4 cut off"))
    assert "我无法读取 报告.pdf：这个 PDF 已损坏。" in "".join(await bot.texts(42, 1))
