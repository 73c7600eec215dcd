"""Choosing a leaf's split: information gain, under the Hoeffding bound."""

import math
from typing import NamedTuple

import numpy as np

from driftline.detectors.arithmetic import LN2, exp, log
from driftline.detectors.compiling import Record, inlined, kernel
from driftline.ensemble.model import Model

THRESHOLDS = 10  # tried for each number, evenly spaced over its range
MIN_BRANCH_SHARE = 0.01
# Without this, ties would go on splitting leaves of pure noise or of one dominant class.
MIN_GAIN = 1e-3
NO_COLUMN = -1


class Split(NamedTuple):
    """Events go left if their number is at most `threshold`, or if they have the column's category."""

    gain: float
    column: int
    threshold: float


@kernel
def choose_split(model: Model, leaf: int, tie_threshold: float) -> Split:
    """The split that the leaf's statistics justify. Its column is NO_COLUMN if there is none yet."""
    nothing = Split(0.0, np.int64(NO_COLUMN), 0.0)
    classes = 0
    for label in range(model.state.classes):
        classes += model.tallies[leaf, label].seen > 0
    if classes < 2:
        return nothing

    best, best_field, runner_up = nothing, -1, 0.0
    for column in range(np.int64(model.state.columns)):
        field = model.columns[column].field
        if model.fields[field].is_clock:
            continue
        split = _best_of_column(model, leaf, column)
        # Two categories of one field are no rivals: with only two, they are the same split.
        if field != best_field:
            runner_up = max(runner_up, min(split.gain, best.gain))
        if split.gain > best.gain:
            best, best_field = split, field

    gain_range = log(float(classes)) / LN2
    bound = gain_range * math.sqrt(-log(model.settings.split_delta) / (2 * model.leaves[leaf].seen))
    decided = best.gain - runner_up > bound or bound < tie_threshold
    return best if decided and best.gain > MIN_GAIN else nothing


@kernel
def _best_of_column(model: Model, leaf: int, column: int) -> Split:
    best = Split(0.0, column, float(column))
    low, high = np.inf, -np.inf
    for label in range(model.state.classes):
        moments = model.moments[leaf, label, column]
        if moments.count:
            low, high = min(low, moments.low), max(high, moments.high)
    if model.columns[column].categorical and low <= high:
        return Split(_gain(model, leaf, best), column, best.threshold)
    if low < high:
        for step in range(1, THRESHOLDS + 1):
            threshold = low + (high - low) * step / (THRESHOLDS + 1)
            gain = _gain(model, leaf, Split(0.0, column, threshold))
            if gain > best.gain:
                best = Split(gain, column, threshold)
    return best


@kernel
def divide(model: Model, leaf: int, split: Split) -> tuple[float, float]:
    """Estimate each class's events on either side, into `work.left` and `work.right`. Returns their sums."""
    work, left, right = model.work, 0.0, 0.0
    for label in range(model.state.classes):
        moments = model.moments[leaf, label, split.column]
        if model.columns[split.column].categorical:
            work.left[label] = moments.count
            work.right[label] = max(model.tallies[leaf, label].seen - moments.count, 0.0)
        else:
            work.left[label] = moments.count * _share_below(moments, split.threshold)
            work.right[label] = moments.count - work.left[label]
        left += work.left[label]
        right += work.right[label]
    return left, right


@inlined
def _share_below(moments: Record, threshold: float) -> float:
    if threshold < moments.low:
        return 0.0
    if threshold >= moments.high or moments.count <= 1 or moments.squares <= 0:
        return 1.0
    z = (threshold - moments.mean) * math.sqrt((moments.count - 1) / moments.squares)
    # A logistic fit to the normal distribution function, good to 2e-4.
    return 1 / (1 + exp(-z * (1.5976 + 0.070566 * z * z)))


@kernel
def _gain(model: Model, leaf: int, split: Split) -> float:
    """In bits per event of the leaf, so a field that is often missing gains little."""
    left, right = divide(model, leaf, split)
    if min(left, right) < MIN_BRANCH_SHARE * (left + right):
        return 0.0
    work = model.work
    saved = _n_log_n(left + right) - _n_log_n(left) - _n_log_n(right)
    for label in range(model.state.classes):
        a, b = work.left[label], work.right[label]
        if a > 0 and b > 0:
            saved -= _n_log_n(a + b) - _n_log_n(a) - _n_log_n(b)
    return float(saved / (LN2 * model.leaves[leaf].seen))


@inlined
def _n_log_n(count: float) -> float:
    return count * log(count)
