from clawbus_common.errors import cause_of


def test_a_cause_is_named_even_by_an_error_with_no_message():
    assert cause_of(OSError("disk full")) == "disk full"
    assert cause_of(TimeoutError()) == "TimeoutError"
