import pytest

from tests.fakes.provider import Reply, call

NOTES, EARLIER = "memory/2031-05-06.md", "- dentist on Friday\n- 妈妈的生日是三月\n"


@pytest.fixture
def workspace(gateway):
    workspace = gateway.new_agent()
    (workspace / "memory").mkdir(parents=True)
    for name in (NOTES, "MEMORY.md", "memory/people.md", "plan.py"):
        (workspace / name).write_text(EARLIER)
    return workspace


async def test_nothing_in_the_step_before_a_compaction_can_lose_a_line(gateway, workspace):
    steps = [
        call("read", path=NOTES),
        Reply(
            calls=[
                ("write", {"path": NOTES, "content": "- new\n"}),
                ("write", {"path": "MEMORY.md", "content": "", "append": False}),
                ("edit", {"path": "memory/people.md", "oldText": "- dentist on Friday", "newText": "- new"}),
                ("write", {"path": "plan.py", "content": "- new\n"}),
            ]
        ),
    ]
    await gateway.ask("some talk " * 50, user="a")
    gateway.provider.script = lambda request: steps.pop(0) if request.is_flush and steps else "done"
    await gateway.ask("/compact", user="a")
    texts = [(workspace / name).read_text() for name in (NOTES, "MEMORY.md", "memory/people.md", "plan.py")]
    assert texts == [f"{EARLIER}- new\n", EARLIER, f"{EARLIER}- new", EARLIER]


@pytest.mark.parametrize("name", [NOTES, "memory/people.md"])
async def test_notes_that_were_not_read_are_added_to_and_not_replaced(gateway, workspace, name):
    (workspace / "MEMORY.md").unlink()
    # The model makes both calls before it sees what the first one finds.
    _, said = await gateway.use_tools(
        ("read", {"path": name}), ("write", {"path": f"./{name}", "content": "x"})
    )
    assert (workspace / name).read_text() == f"{EARLIER}x"
    assert "read the file first" in said


async def test_notes_that_were_read_can_be_rewritten_unless_they_have_grown_since(gateway, workspace):
    def grow(request):
        (workspace / "memory/people.md").write_text(f"{EARLIER}- from another chat\n")
        gateway.provider.play("done")
        return Reply(calls=[("write", {"path": name, "content": "short"}) for name in names])

    names = [NOTES, "MEMORY.md", "plan.py", "memory/people.md"]
    (workspace / "MEMORY.md").write_text("- in the prompt")
    await gateway.use_tools(("read", {"path": NOTES}), ("read", {"path": "memory/people.md"}), user="a")
    gateway.provider.script = grow
    await gateway.ask("tidy up", user="a")
    texts = [(workspace / name).read_text() for name in names]
    assert texts == ["short", "short", "short", f"{EARLIER}- from another chat\nshort"]
    assert "2 of its earlier lines are gone" in gateway.provider.requests[-1].results[0]


async def test_a_second_write_to_the_days_notes_keeps_the_first(gateway, workspace):
    for text in ("morning", "evening"):
        await gateway.use_tools(("write", {"path": "memory/2031-05-07.md", "content": text}), user="a")
    assert (workspace / "memory/2031-05-07.md").read_text() == "morning\nevening"
