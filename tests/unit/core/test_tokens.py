"""Requests record their estimates, so a quicker way to count must give the same numbers."""

import re
from random import Random

from clawbus_runner.core import tokens

PLAINLY = r"[A-Z]?[a-z]{1,6}|[A-Z]{1,2}|[0-9]{1,2}|[!-/:-@\[-`{-~]{1,2}|\n+| {2,8}| (?=[0-9])|[\x00-\x1f]"


def test_the_count_is_that_of_the_plain_pattern():
    random, characters = Random(1), [*map(chr, range(128)), *"   \n\naaaAA11" * 8]
    for _ in range(3000):
        text = "".join(
            each * random.choice((1, 1, 2, 3, 7, 9, 17)) for each in random.choices(characters, k=8)
        )
        assert tokens.count(text) == len(re.findall(PLAINLY, text)), text
