"""What one step of a pipeline passes to the next."""

import pytest

from tests.system.teams.scripts import following

PIPELINE = {
    "agents": {"list": [{"id": name} for name in ("main", "writer", "editor", "publisher")]},
    "pipelines": {"article": ["writer", {"agentId": "editor", "review": True, "maxReturns": 0}, "publisher"]},
}


async def test_a_long_draft_is_published_whole(gateway):
    draft = " ".join(f"Paragraph {number}." for number in range(4000))
    gateway.configure(**PIPELINE)
    steps = {"writer": [draft], "editor": ["APPROVED"], "publisher": [lambda request: request.text]}
    gateway.provider.script = following(steps)
    assert (await gateway.ask("/pipeline article cats")).endswith(draft)


@pytest.mark.parametrize(
    ("verdict", "passes"),
    [
        ("PASS", True),
        ("APPROVED ✅", True),
        ("**APPROVED** The draft reads well.", True),
        ("通过（有两处小建议）", True),
        ("APPROVED only if it gets a title", False),
        ("Pass-through sections are too long", False),
    ],
)
async def test_only_a_clear_yes_passes_the_work_on(gateway, verdict, passes):
    gateway.configure(**PIPELINE)
    gateway.provider.script = following(
        {"writer": ["draft"], "editor": [verdict], "publisher": ["published"]}
    )
    assert ("published" in (await gateway.post("/pipeline article cats")).text) == passes
