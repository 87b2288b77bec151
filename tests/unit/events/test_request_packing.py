from hypothesis import given
from hypothesis import strategies as st

from clawbus_common.events.request_format import pack, unpack
from clawbus_common.events.session import Kept, Referenced, Written

sources = st.lists(
    st.builds(Referenced, seq=st.integers(1, 8), portable=st.booleans())
    | st.builds(Written, message=st.fixed_dictionaries({"content": st.sampled_from("abc")}))
)


@given(sources, sources)
def test_a_packed_request_unpacks_to_itself(previous, current):
    assert list(unpack(pack(current, previous), previous)) == current


def test_a_request_takes_no_more_room_as_the_history_grows():
    history = [Referenced(seq=seq) for seq in range(1, 1000)]
    assert pack([*history, Referenced(seq=1000)], history) == (Kept(kept=(0, 999)), Referenced(seq=1000))
    assert pack([Referenced(seq=2000), *history[1:]], history) == (Referenced(seq=2000), Kept(kept=(1, 999)))
