import numpy as np
import pytest

from benchmarks.accuracy import calibration_error
from benchmarks.learners import Outcome
from benchmarks.scenarios import scenario


def share_relabelled(name, start, end):
    """One seed gives every scenario the same features and the same first concept."""
    changed = scenario(name, seed=3).labels != scenario("stationary", seed=3).labels
    return changed[start:end].mean()


@pytest.mark.parametrize("pace", ["continuous", "probabilistic", "abrupt"])
@pytest.mark.parametrize(("reach", "degrees"), [("local", 30), ("global", 150)])
def test_a_scenario_turns_its_boundary_by_the_stated_angle(pace, reach, degrees):
    assert share_relabelled(f"{pace}-{reach}", 0, 40_000) == 0
    assert share_relabelled(f"{pace}-{reach}", 70_000, None) == pytest.approx(degrees / 180, abs=0.03)


def test_only_abrupt_drift_happens_at_once():
    assert share_relabelled("abrupt-global", 49_000, 50_000) == 0
    assert share_relabelled("abrupt-global", 50_000, 51_000) > 0.75
    for name in ("continuous-global", "probabilistic-global"):
        assert share_relabelled(name, 54_000, 56_000) == pytest.approx(75 / 180, abs=0.05)


def test_noise_flips_its_share_of_the_labels():
    noisy, clean = (scenario("stationary", noise=noise).labels for noise in (0.2, 0))
    assert (noisy != clean).mean() == pytest.approx(0.2, abs=0.01)


def test_overconfidence_in_one_bin_does_not_cancel_underconfidence_in_another():
    outcome = Outcome(np.array([True, False, True, True]), np.array([1.0, 1.0, 0.5, 0.5]))
    assert calibration_error(outcome) == pytest.approx(50)
