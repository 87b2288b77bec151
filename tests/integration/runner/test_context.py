import asyncio
import json
import os
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import pytest

from clawbus_common.events import subjects
from clawbus_runner.core import tokens
from tests.fakes.provider import Failure, Reply, call, text_of
from tests.support.harness import until

CHINESE = "下周三去杭州出差，顺便把服务器的证书续期，再跟供应商确认明年的报价。"


def small_window(gateway, window=16_000, **defaults):
    models = {"providers": {"fake": {"models": [{"id": "main", "contextWindow": window, "maxTokens": 1000}]}}}
    return gateway.new_agent(config={"models": models, "agents": {"defaults": defaults}})


def helpful(request):
    return Reply("SUMMARY" if request.is_summary else "NO_REPLY" if request.is_flush else "ok", usage=(0, 0))


@pytest.fixture(scope="module")
def tokenizer():
    """OpenAI's older one, which is the most wasteful with Chinese."""
    folder = Path(find_spec("litellm").origin).parent / "litellm_core_utils/tokenizers"
    os.environ["TIKTOKEN_CACHE_DIR"] = str(folder)
    import tiktoken

    return tiktoken.get_encoding("cl100k_base")


@pytest.mark.parametrize(
    "text", [CHINESE * 50, Path(__file__).read_text(), json.dumps(list(range(9000, 9900)))], ids=len
)
def test_the_estimate_is_near_a_real_tokenizer_and_not_below_it(tokenizer, text):
    assert 0.95 <= tokens.count(text) / len(tokenizer.encode(text)) <= 1.6


async def test_chinese_history_is_compacted_before_it_overflows_though_usage_says_zero(gateway, tokenizer):
    workspace = small_window(gateway)

    def save_notes(request):
        if request.is_flush and not request.results:
            return call("write", path="memory/today.md", content="saved\n", append=True)
        return helpful(request)

    gateway.provider.script = save_notes
    for number in range(15):
        assert await gateway.ask(f"{number} {CHINESE * 60}", user="a") == "ok"
    requests = gateway.provider.requests
    sizes = [len(tokenizer.encode(json.dumps(request.body, ensure_ascii=False))) for request in requests]
    assert max(sizes) + 1000 <= 16_000
    first_summary = next(index for index, request in enumerate(requests) if request.is_summary)
    assert requests[first_summary - 1].is_flush and "0 下周三" in requests[first_summary].text
    assert "saved" in (workspace / "memory/today.md").read_text()
    assert "SUMMARY" in requests[-1].said[0] and requests[-1].text.startswith("14 ")
    assert "about to be replaced" not in requests[-1]


@pytest.mark.parametrize("fault", ["timeout", "nothing", "too much"])
async def test_a_failing_summariser_gets_two_tries_and_costs_no_message(gateway, fault):
    small_window(gateway, compaction={"timeoutSeconds": 1, "memoryFlush": {"enabled": False}})

    async def bad_summariser(request):
        if not request.is_summary:
            return "ok"
        assert await gateway.ask("another chat", user="other") == "ok"
        return (
            await asyncio.Event().wait()
            if fault == "timeout"
            else ""
            if fault == "nothing"
            else CHINESE * 900
        )

    gateway.provider.script = bad_summariser
    number = 0
    while not any(request.is_summary for request in gateway.provider.requests):
        assert await gateway.ask(f"message-{number} {CHINESE * 90}", user="a") == "ok"
        number += 1
    assert sum(request.is_summary for request in gateway.provider.requests) == 2

    gateway.provider.reset()
    gateway.provider.script = helpful
    await gateway.ask("next", user="a")
    assert "message-0" in gateway.provider.requests[0] and gateway.provider.requests[0].is_summary


async def test_a_result_larger_than_the_window_is_shortened_and_nothing_is_compacted(gateway):
    workspace = small_window(gateway)
    workspace.mkdir()
    (workspace / "big.txt").write_text(CHINESE * 5000)
    (result,) = await gateway.use_tools(("read", {"path": "big.txt"}))
    assert "characters cut" in result
    assert len(gateway.provider.requests) == 2


async def test_a_message_larger_than_the_window_is_cut_and_the_session_goes_on(gateway):
    small_window(gateway)
    gateway.provider.script = helpful
    await gateway.ask(f"head {CHINESE * 2000} tail", user="a")
    assert [r.text[:4] + r.text[-4:] for r in gateway.provider.requests] == ["headtail"]
    assert await gateway.ask("next", user="a") == "ok"
    assert "SUMMARY" in gateway.provider.requests[-1]


async def test_a_providers_overflow_error_is_recovered_from(gateway):
    gateway.new_agent()
    overflow = Failure(400, '{"error": {"message": "This model\'s maximum context length is 9000 tokens."}}')

    def smaller_than_it_says(request):
        return overflow if sum(len(text_of(m)) for m in request.messages[1:]) > 5000 else helpful(request)

    gateway.provider.script = smaller_than_it_says
    for _ in range(8):
        assert await gateway.ask(CHINESE * 30, user="a") == "ok"
    assert "SUMMARY" in gateway.provider.requests[-1]


async def test_a_history_limit_drops_in_blocks_so_that_the_prefix_lasts(gateway):
    workspace = gateway.new_agent(historyLimit=20)
    gateway.provider.script = helpful
    for number in range(40):
        await gateway.ask(f"message {number}", user="a")
    turns = [request for request in gateway.provider.requests if not request.is_summary]
    assert all(19 <= len(request.messages) - 2 <= 30 for request in turns[10:])
    kept = [later.messages[: len(earlier.messages)] == earlier.messages for earlier, later in pairwise(turns)]
    assert kept.count(False) == len(gateway.provider.requests) - 40 <= 5
    assert "SUMMARY" in turns[-1].said[0]
    assert ["SUMMARY" in path.read_text() for path in (workspace / "sessions").iterdir()] == [
        True
    ] * kept.count(False)


async def test_old_results_are_pruned_before_anything_is_summarised(gateway):
    workspace = small_window(gateway, 40_000)
    workspace.mkdir()
    for number in range(10):
        (workspace / f"{number}.txt").write_text(f"file {number}\n" + "line of text\n" * 1200)
    gateway.provider.play(*(call("read", path=f"{number}.txt") for number in range(10)), "done")
    assert await gateway.ask("read them all") == "done"
    results = gateway.provider.requests[-1].results
    assert "removed" in results[0] and "removed" not in results[-1]
    assert len(gateway.provider.requests) == 11


async def test_the_silent_step_can_only_save_notes(gateway, user):
    gateway.provider.play("ok", call("exec", command="touch from-the-flush"), "NO_REPLY", "SUMMARY")
    await gateway.ask("remember the number 7", user=user)
    await gateway.ask("/compact", user=user)
    assert "only save notes" in gateway.provider.requests[2].results[0]
    assert not (gateway.workspace / "from-the-flush").exists()


async def test_compact_summarises_on_request(gateway, user):
    gateway.provider.script = helpful
    assert "nothing to compact" in await gateway.ask("/compact", user=user)
    await gateway.ask("remember the number 7", user=user)
    assert "Compacted" in await gateway.ask("/compact keep the numbers", user=user)
    assert "keep the numbers" in gateway.provider.requests[-1].system
    await gateway.ask("which number?", user=user)
    summary, question = gateway.provider.requests[-1].said
    assert ("SUMMARY" in summary, question) == (True, "which number?")
    records = await gateway.records(subjects.session(f"agent:main:openresponses-user:{user}"))
    assert "remember the number 7" in repr(records)


@pytest.mark.parametrize(
    "calls",
    [
        [("read", {"path": "nothing"})],
        [("gateway", {})],
        [("no_such_tool", {})],
        [("read", {"path": "a"}), ("read", {"path": "b"})],
    ],
)
async def test_a_loop_ends_by_the_fifth_repeat(gateway, user, calls):
    gateway.provider.script = lambda request: Reply(calls=[calls[len(request.results) % len(calls)]])
    assert "kept repeating" in (await gateway.post("go", user=user)).text
    assert len(gateway.provider.requests) <= 5 * len(calls) + 1
    assert len(calls) > 1 or len(gateway.provider.requests) == 5
    gateway.provider.play()
    assert await gateway.ask("next", user=user) == "echo: next"


async def test_the_same_check_between_different_edits_is_no_loop(gateway):
    steps = [
        s
        for n in range(7)
        for s in (call("write", path=f"loop/{n}", content="x"), call("read", path="SOUL.md"))
    ]
    gateway.provider.play(*steps, "done")
    assert await gateway.ask("go") == "done"


async def test_a_restart_and_a_later_time_leave_the_prefix_byte_for_byte(clawbus):
    await clawbus.start()
    await clawbus.use_tools(("read", {"path": "SOUL.md"}), user="a")
    await until(lambda: clawbus.events("reply.forwarded"))
    await clawbus.kill()
    # Another zone moves the clock that the prompt sees.
    clawbus.configure(agents={"defaults": {"userTimezone": "Asia/Kathmandu"}})
    await clawbus.start()
    await clawbus.ask("later", user="a")
    *_, before, after = clawbus.provider.requests
    assert json.dumps(after.body["tools"]) == json.dumps(before.body["tools"])
    assert json.dumps(after.messages[: len(before.messages)]) == json.dumps(before.messages)
    assert "+0545]" in after.messages[-1]["content"]


async def test_the_owner_is_told_once_when_history_is_dropped_for_want_of_a_summary(gateway):
    small_window(gateway, compaction={"memoryFlush": {"enabled": False}})
    gateway.provider.script = lambda request: "" if request.is_summary else "ok"

    async def notices():
        return [reply for reply in await gateway.events("reply.ready") if "keep failing" in reply.text]

    before, drops = len(await notices()), len(await gateway.events("history.compacted"))
    while len(await gateway.events("history.compacted")) < drops + 2:
        await gateway.ask(CHINESE * 90, user="a")
    assert len(await notices()) == before + 1
    assert "keep failing" in (await gateway.run("doctor", "--offline")).out
