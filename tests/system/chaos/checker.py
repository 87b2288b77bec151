"""Judges a run by what the provider, the chats and the file system saw. It never reads the log."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise

from tests.system.chaos.model import ANSWER
from tests.system.chaos.people import OVER_BUDGET

EFFECTS = ("edit", "exec", "held", "approve")
SEND_PATH = ("channel-telegram", "broker", "telegram")
SEND_SECONDS = 2
LEAST_SHARE_DONE = 2 / 3


@dataclass
class Evidence:
    chats: list
    histories: list
    effects: dict
    """How often each message's side effect happened."""
    ran_unasked: list
    billed: float
    budget: float
    malformed: list
    faults: list


def violations(evidence):
    """Yields (promise, detail) for each promise that the run broke."""
    for chat in evidence.chats:
        yield from _answers(chat, evidence.faults)
        yield from _effects(chat, evidence.effects)
    yield from _histories(evidence)
    yield from _work_done(evidence.chats)
    yield from (("approval", f"{token} ran before it was approved") for token in evidence.ran_unasked)
    yield from (("history", fault) for fault in evidence.malformed)
    if evidence.billed > evidence.budget:
        yield "budget", f"the provider billed ${evidence.billed} of ${evidence.budget}"
    elif not any(OVER_BUDGET in each.text for chat in evidence.chats for each in chat.shown):
        yield "coverage", "the budget stopped nobody"


def copies(chat):
    """The times at which each answer was shown, by token, in the order of first showing."""
    times = defaultdict(list)
    for each in chat.shown:
        if answer := ANSWER.search(each.text):
            times[answer[1]].append(each.time)
    return times


def _answers(chat, faults):
    if not chat.is_served():
        yield "lost", f"no answer to {chat.unanswered()}, and {chat.refusals} refusals"
    resent = sum(any(_may_hide_a_send(each, *times) for each in faults) for times in pairwise(chat.notices))
    if chat.refusals > len(chat.unanswered()) + resent:
        yield "repeat", f"chat {chat.id} got {chat.refusals} notices for {chat.unanswered()}"
    shown = copies(chat)
    order = [token for token in shown if token in chat.sent]
    if order != [token for token in chat.sent if token in shown]:
        yield "order", f"answers came as {order}"
    for token, times in shown.items():
        if token not in chat.sent and token not in chat.follow_ups():
            yield "stray", f"chat {chat.id} got the answer to {token}"
        # Telegram cannot tell a repeat, so a send whose outcome was lost is made once more.
        if len(times) > 2 or (len(times) == 2 and not any(_may_hide_a_send(each, *times) for each in faults)):
            yield "repeat", f"the answer to {token} was shown {len(times)} times"


def _may_hide_a_send(fault, first, second):
    return (
        fault.target in SEND_PATH
        and fault.began is not None
        and fault.began <= second
        and first <= (fault.ended or first) + SEND_SECONDS
    )


def _effects(chat, effects):
    for token, kind in (chat.sent | chat.follow_ups()).items():
        count, outcome = effects[token], chat.outcomes.get(token)
        if count > 1:
            yield "repeat", f"the side effect of {token} happened {count} times"
        elif kind in EFFECTS and outcome == "ok" and not count:
            yield "lost", f"{token} was reported done, and had no effect"
        elif kind == "deny" and count:
            yield "approval", f"{token} ran though it was denied"
        elif kind == "approve" and outcome == "denied":
            yield "approval", f"{token} was approved, and did not run"


def _work_done(chats):
    """A system that answered everything with an error would keep every other promise."""
    outcomes = [chat.outcomes.get(token) for chat in chats if chat.agent != "thrifty" for token in chat.sent]
    done = sum(outcome in ("ok", "denied") for outcome in outcomes)
    if done < LEAST_SHARE_DONE * len(outcomes):
        yield "coverage", f"only {done} of {len(outcomes)} messages ended as they asked"


def _histories(evidence):
    """Each request holds its chat's messages once each and in order, with every one that had an answer."""
    chats, found = {chat.id: chat for chat in evidence.chats}, Counter()
    for history in evidence.histories:
        if last := re.fullmatch(r"m(\d+)x(\d+)", history[-1]):
            chat = chats[int(last[1])]
            earlier = list(chat.sent)[: int(last[2]) + 1]
            if history != [token for token in earlier if token in history or token in chat.outcomes]:
                found[chat.id] += 1
                if found[chat.id] == 1:
                    yield "order", f"the model was given {history}"
