from hypothesis import given, settings
from hypothesis import strategies as st

from clawbus.openclaw_import.transcripts import stores
from clawbus.openclaw_import.transcripts.parser import read_transcript
from clawbus_common.events.imports import HistoryImported
from clawbus_common.events.request_format import message_of
from clawbus_common.history.imported import events_of
from tests.fakes.provider import history_fault
from tests.support.openclaw_transcripts import Transcript


@settings(derandomize=True, max_examples=150, deadline=None)
@given(
    st.lists(st.sampled_from(["user", "answer", "a", "ab", "aa", "=a", "=b", "copy", "broken"]), max_size=12)
)
def test_any_transcript_gives_a_history_that_a_provider_accepts(steps):
    talk = Transcript("any", "old")
    talk.user("hello")
    for step in steps:
        match step:
            case "user":
                talk.user("question")
            case "answer":
                talk.assistant("answer")
            case "copy":
                talk.assistant("sent", provider="openclaw", model="delivery-mirror")
            case "broken":
                talk.rows[-1] = "{"
            case "=a" | "=b":
                talk.result(step[1], "result")
            case _:
                talk.assistant(calls=step)
    talk.user("next")
    stored = stores.Transcript("any", "", lambda: enumerate(map(str.encode, talk.rows)))
    messages = tuple(line.message for line in read_transcript(stored, []) if line)
    batch = HistoryImported(session_key="", agent_id="", messages=messages)
    sent = [message_of(event) for message in messages for event in events_of(batch, message)]
    assert not history_fault([{"role": "system", "content": "rules"}, *sent])
