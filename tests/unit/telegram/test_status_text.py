"""The text of a turn's status message."""

from hypothesis import given
from hypothesis import strategies as st

from clawbus_telegram.outbound.status_text import status_text
from tests.fakes.telegram import LONGEST_TEXT, units


@given(
    st.lists(st.builds(lambda text, times: f"x{text * times}", st.text(), st.integers(1, 400)), min_size=1)
)
def test_any_notes_fit_in_one_message_that_ends_with_the_latest(notes):
    text = status_text([*notes * 5, "the latest"])
    assert units(text) <= LONGEST_TEXT
    assert text.endswith("\nthe latest")
