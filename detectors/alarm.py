"""The alert test: has the error rate risen by more than chance explains?

Three CUSUMs weigh the error distances, for the odds of an error having risen by each of `ODDS_RATIOS`.
Each compares with the rate known when its excursion above zero began, which also dates the onset.
While an episode is open the CUSUMs rest, and the error is measured span by span until it has
recovered or stopped improving.
"""

import math

import numpy as np

from driftline.detectors.arithmetic import log
from driftline.detectors.compiling import Record, inlined, kernel

QUIET, FIRED, RECOVERED, SETTLED = 0, 1, 2, 3

ODDS_RATIOS = (1.6, 3.0, 8.0)
CUSUMS = len(ODDS_RATIOS)
BASELINE_ERRORS = 200  # the usual rate is averaged over about this many errors
BASELINE_EVENTS = 10_000  # or about this many events, if that is fewer
WARM_UP_EVENTS = 100
THRESHOLD_OFFSET = 13.4  # measured: keeps a learning ensemble's false alerts under the requested rate
CALM_SCORE = 4.0
SPAN_ERRORS, MIN_SPAN, MAX_SPAN = 30, 300, 1000
SETTLING_SPANS = 5

ALARM = np.dtype(
    [
        ("events", "i8"),
        ("distance", "i8"),
        ("usual_errors", "f8"),  # both faded
        ("usual_events", "f8"),
        # One excursion a CUSUM.
        ("score", "f8", CUSUMS),
        ("baseline", "f8", CUSUMS),
        ("rate_at_start", "f8", CUSUMS),
        ("start", "i8", CUSUMS),
        ("start_offset", "i8", CUSUMS),
        ("start_time", "i8", CUSUMS),
        ("errors_since", "i8", CUSUMS),
        # The latest episode.
        ("firing", "i8"),
        ("leader", "i8"),  # the CUSUM that raised it, whose excursion is kept until it ends
        ("span_events", "i8"),
        ("span_errors", "i8"),
        ("best_span_rate", "f8"),
        ("spans_without_gain", "i8"),
        ("recent_rate", "f8"),
    ]
)


@inlined
def watch(alarm: Record, wrong: bool, position: tuple[int, int], false_per_million: float) -> int:
    """Count one prediction, made at `position` (offset, time). Says whether an episode began or ended."""
    alarm.events += 1
    if alarm.firing:
        return _follow_episode(alarm, wrong)
    alarm.distance += 1
    return _weigh_error(alarm, position, false_per_million) if wrong else QUIET


@inlined
def is_calm(alarm: Record) -> bool:
    """Whether recent events can stand as an example of normal times."""
    return not alarm.firing and alarm.score[_strongest(alarm)] < CALM_SCORE


@kernel
def _weigh_error(alarm: Record, position: tuple[int, int], false_per_million: float) -> int:
    distance, alarm.distance = alarm.distance, 0
    fading = max(1 / BASELINE_ERRORS, distance / (distance + BASELINE_EVENTS))
    alarm.usual_errors *= 1 - fading
    alarm.usual_events = alarm.usual_events * (1 - fading) + distance
    if alarm.events > WARM_UP_EVENTS:
        for cusum in range(CUSUMS):
            _add_evidence(alarm, cusum, distance, position)
    alarm.usual_errors += 1

    leader = _strongest(alarm)
    if alarm.score[leader] < CALM_SCORE:
        return QUIET
    # Chance excursions come in proportion to the errors, so rare errors need less evidence.
    rate = alarm.baseline[leader]
    if alarm.score[leader] < THRESHOLD_OFFSET + log(max(rate * (1 - rate), 0.01) / false_per_million):
        return QUIET
    alarm.firing, alarm.leader = 1, leader
    alarm.recent_rate = alarm.errors_since[leader] / (alarm.events - alarm.start[leader] + 1)
    alarm.best_span_rate, alarm.spans_without_gain = 1.0, 0
    return FIRED


@inlined
def _add_evidence(alarm: Record, cusum: int, distance: int, position: tuple[int, int]) -> None:
    # Each event costs log(1 + p·(r − 1)) and each error earns log r: the geometric likelihood ratio.
    ratio = ODDS_RATIOS[cusum]
    score = alarm.score[cusum] - distance * log(1 + alarm.baseline[cusum] * (ratio - 1))
    if score <= 0:
        # A rate known from few errors is taken a standard error high.
        errors = alarm.usual_errors
        alarm.baseline[cusum] = min((errors + 1 + math.sqrt(errors)) / (alarm.usual_events + 1), 1.0)
        alarm.rate_at_start[cusum] = errors / alarm.usual_events
        alarm.start[cusum], alarm.errors_since[cusum] = alarm.events, 0
        alarm.start_offset[cusum], alarm.start_time[cusum] = position
        score = -log(1 + alarm.baseline[cusum] * (ratio - 1))
    alarm.score[cusum] = score + log(ratio)
    alarm.errors_since[cusum] += 1


@inlined
def _strongest(alarm: Record) -> int:
    leader = 0
    for cusum in range(1, CUSUMS):
        if alarm.score[cusum] > alarm.score[leader]:
            leader = cusum
    return leader


@kernel
def _follow_episode(alarm: Record, wrong: bool) -> int:
    alarm.span_events += 1
    alarm.span_errors += wrong
    alarm.errors_since[alarm.leader] += wrong
    before = max(alarm.baseline[alarm.leader], 1 / BASELINE_EVENTS)
    span = alarm.span_events
    if span < min(max(SPAN_ERRORS / before, MIN_SPAN), MAX_SPAN):
        return QUIET

    rate = alarm.recent_rate = alarm.span_errors / span
    alarm.span_events = alarm.span_errors = 0
    if rate <= before + math.sqrt(before * max(1 - before, 0.0) / span):
        return _end_episode(alarm, span, RECOVERED)
    if rate < alarm.best_span_rate - math.sqrt(rate * (1 - rate) / span):
        alarm.best_span_rate, alarm.spans_without_gain = rate, 0
        return QUIET
    alarm.spans_without_gain += 1
    return _end_episode(alarm, span, SETTLED) if alarm.spans_without_gain >= SETTLING_SPANS else QUIET


@inlined
def _end_episode(alarm: Record, span: int, outcome: int) -> int:
    # A lucky last span must not set the bar so low that the same change fires again.
    usual = max(alarm.recent_rate, alarm.baseline[alarm.leader])
    alarm.firing, alarm.usual_events, alarm.usual_errors = 0, span, usual * span
    for cusum in range(CUSUMS):
        alarm.score[cusum] = 0.0
    return outcome
