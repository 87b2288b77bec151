"""The checker on made-up runs, in which no answer is missing."""

from collections import Counter

import pytest

from tests.fakes.telegram import Sent
from tests.system.chaos.checker import Evidence, violations
from tests.system.chaos.people import OVER_BUDGET, SET_ASIDE, Chat


@pytest.mark.parametrize(
    ("answers", "broken"),
    [
        (["done m1x0 ok", "done m1x1 ok", SET_ASIDE], set()),
        (["done m1x0 ok", "done m1x1 ok", SET_ASIDE, SET_ASIDE], {"repeat"}),
        (["done m1x0 ok", "done m1x1 error", "done m1x2 error"], {"coverage"}),
        ([SET_ASIDE] * 3, {"coverage"}),
    ],
)
def test_errors_and_notices_do_not_pass_for_work(answers, broken):
    owner = Chat(1, sent={f"m1x{number}": "talk" for number in range(3)})
    thrifty = Chat(2, agent="thrifty", sent={"m2x0": "talk"})
    thrifty.see(Sent(2, None, OVER_BUDGET))
    for text in answers:
        owner.see(Sent(1, None, text))
    evidence = Evidence([owner, thrifty], [], Counter(), [], billed=0, budget=1, malformed=[], faults=[])
    assert {promise for promise, _ in violations(evidence)} == broken
