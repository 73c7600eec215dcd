"""Whether a feature's values since an onset differ from its values before, by more than chance.

Every test is the likelihood ratio of two shares: of events that have the feature, that have one of its
categories, or that lie below a cut. So none assumes a distribution, and all are on one scale.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from driftline.detectors.compiling import entry_point
from driftline.detectors.surprise import surprise

Values = NDArray[np.float64]

CUT_PENALTY = 2.0  # the best of many cuts looks this much more surprising than a single one


@dataclass(frozen=True)
class Figures:
    """A feature over some events: the share that have it, and for a number its quartiles."""

    present: float
    low: float | None = None
    median: float | None = None
    high: float | None = None


def figures(values: Values, categorical: bool) -> Figures:
    """Summarise values in which NaN stands for missing."""
    known = np.sort(values[~np.isnan(values)])
    present = round(len(known) / len(values), 3)
    if categorical or not len(known):
        return Figures(present)
    return Figures(present, *(float(f"{known[len(known) * part // 4]:.6g}") for part in (1, 2, 3)))


def compare(before: Values, since: Values, categorical: bool) -> tuple[float, str]:
    """The evidence of a change, in nats, and its kind: shifted, vanished or appeared."""
    old, new = np.sort(before[~np.isnan(before)]), since[~np.isnan(since)]
    presence = _most_surprise(np.array([len(old)]), len(before), np.array([len(new)]), len(since))
    kind = "vanished" if len(new) * len(before) < len(old) * len(since) else "appeared"
    if not len(old) or not len(new):
        return presence, kind
    if categorical:
        shift = _category_surprise(old, new)
    else:
        median = old[len(old) // 2]
        shift = max(_cut_surprise(old, new), _cut_surprise(abs(old - median), abs(new - median)))
    return max((presence, kind), (shift - CUT_PENALTY, "shifted"))


def _category_surprise(old: Values, new: Values) -> float:
    categories = np.union1d(old, new)[:, None]
    in_old, in_new = (old == categories).sum(axis=1), (new == categories).sum(axis=1)
    # Renamed categories show together, as events with one that was not there before.
    unseen = np.array([in_new[in_old == 0].sum()])
    novelty = _most_surprise(np.array([(in_old == 1).sum()]), len(old), unseen, len(new))
    return max(_most_surprise(in_old, len(old), in_new, len(new)), novelty if unseen[0] else 0.0)


def _cut_surprise(old: Values, new: Values) -> float:
    cuts = np.concatenate((old, new))
    below_old, below_new = (np.sort(values).searchsorted(cuts, "right") for values in (old, new))
    return _most_surprise(below_old, len(old), below_new, len(new))


@entry_point
def _most_surprise(old: NDArray[np.int64], old_events: int, new: NDArray[np.int64], new_events: int) -> float:
    """The largest `surprise` at old[i] of the old events being hits, and new[i] of the new."""
    most = 0.0
    for case in range(len(old)):
        most = max(most, surprise(old[case], old_events, new[case], new_events))
    return most
