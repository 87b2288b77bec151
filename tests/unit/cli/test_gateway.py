from clawbus.host import backoff


def test_pauses_grow_to_a_limit_and_begin_anew_after_a_steady_run(monkeypatch):
    pauses = backoff.Backoff()
    assert [pauses.pause() for _ in range(7)] == [1, 2, 4, 8, 16, 30, 30]
    monkeypatch.setattr(backoff, "STEADY_SECONDS", -backoff.LONGEST_PAUSE)
    assert pauses.pause() == 1
