"""What a preview may show of an unfinished answer."""

from hypothesis import given
from hypothesis import strategies as st

from clawbus_common.text.redaction import Redactor
from clawbus_telegram.outbound.preview_text import preview_text
from tests.fakes.provider import API_KEY


@given(st.integers(0, len(API_KEY) - 1))
def test_no_start_of_a_secret_is_previewed(written):
    assert preview_text(API_KEY[:written], Redactor([API_KEY]), 4000) is None
