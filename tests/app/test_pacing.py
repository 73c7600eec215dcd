import pytest

from driftline.app.service.pacing import Pacing


def after_cycles(reading, working):
    pacing, now = Pacing(1.0, 0.0), 0.0
    for _ in range(40):
        pacing.note_reading(reading)
        pacing.note_commit(now := now + reading + working)
    return pacing, now


@pytest.mark.parametrize(("working", "gathering"), [(0.0, 1.0), (0.4, 0.6), (30.0, 0.25)])
def test_time_spent_working_is_taken_from_the_wait(working, gathering):
    pacing, now = after_cycles(0.5, working)
    assert pacing.time_to_gather(now) == pytest.approx(gathering)


@pytest.mark.parametrize(
    ("caught_up", "backlogged", "due"), [(True, False, 0.6), (False, False, 1.0), (False, True, 5.0)]
)
def test_only_a_worker_that_has_caught_up_commits_early(caught_up, backlogged, due):
    pacing, now = after_cycles(0.5, 0.4)
    assert not pacing.is_due(now + due - 0.01, caught_up=caught_up, backlogged=backlogged)
    assert pacing.is_due(now + due + 0.01, caught_up=caught_up, backlogged=backlogged)
