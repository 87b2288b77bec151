from hypothesis import given
from hypothesis import strategies as st

from clawbus_common.events.base import Address, Origin, Sender
from clawbus_common.events.channel import Exchange, TurnOptions
from clawbus_common.events.messages import UserMessage
from clawbus_runner.core.inherited.client import adopt
from clawbus_runner.core.state import NEVER, Accepted, State

EXCHANGES = st.builds(Exchange, question=st.sampled_from("abc"), answer=st.sampled_from(["", "x", "y"]))


@given(st.lists(st.lists(EXCHANGES, max_size=6), min_size=1, max_size=5))
def test_the_history_is_always_the_one_that_the_client_sent_last(histories):
    history = ()
    for turns, earlier in enumerate(histories):
        message = UserMessage(
            id="m",
            session_key="agent:main:main",
            agent_id="main",
            reply_to=Address(channel="http", chat="c"),
            sender=Sender(id="owner"),
            heading="now",
            text="new",
            options=TurnOptions(earlier=earlier),
        )
        queue = (Accepted(1, NEVER, message, Origin(cause="m")),)
        history = adopt(State(history=history, turns=turns, queue=queue), "m").history
        told = [text for exchange in earlier for text in (exchange.question, exchange.answer) if text]
        assert [entry.event.text for entry in history] == told
        assert len({entry.seq for entry in history}) == len(history)
