"""Counting what a worker does."""

import time
from collections import Counter
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from driftline.app.service.status import EVENT_FATES, LATENCY_BUCKETS, Totals
from driftline.app.state.ports import Commit
from driftline.app.task import Outcome, PartitionTask
from driftline.detectors.alarm import FIRED
from driftline.detectors.edist2 import LEVEL_NAMES
from driftline.ensemble.events import JOINED, NONE


class Tally:
    """Keeps `totals` up to date."""

    def __init__(self) -> None:
        self.totals = Totals()
        self.latest_reason = ""
        """Why the latest dead letter was one."""
        self._counters: WeakKeyDictionary[PartitionTask, Counter[str]] = WeakKeyDictionary()
        self._uncommitted: list[NDArray[np.int64]] = []

    def adopt(self, task: PartitionTask) -> None:
        """Start counting a task, leaving out what its replay met."""
        self._counters[task] = _limit_counters(task)

    def count(self, task: PartitionTask, outcome: Outcome, prediction_bytes: int) -> None:
        """Add a batch."""
        totals, decoded, learned = self.totals, outcome.decoded, outcome.learned
        kinds, labels = learned.results["kind"], outcome.events["label"]
        totals.messages.update(dict(zip(EVENT_FATES, np.bincount(kinds).tolist(), strict=False)))
        totals.messages.update(skipped=decoded.skipped, dead_letter=len(decoded.rejections))
        totals.dead_letters.update(rejection.code for rejection in decoded.rejections)
        if decoded.rejections:
            self.latest_reason = decoded.rejections[-1].reason

        scored = (labels != NONE) & (kinds <= JOINED)
        totals.labelled += int(np.count_nonzero(scored))
        totals.correct += int(np.count_nonzero(scored & (labels == learned.results["prediction"])))
        totals.level_changes.update(LEVEL_NAMES[level] for level in learned.level_changes["level"].tolist())
        totals.alerts += sum(change.change == FIRED for change in learned.episode_changes)
        totals.prediction_bytes += prediction_bytes

        counters = _limit_counters(task)
        totals.limits.update(counters - self._counters[task])
        totals.limits.update(repeated_ids=int(np.count_nonzero(learned.results["repeated_id"])))
        self._counters[task] = counters
        self._uncommitted.append(outcome.messages.timestamps)

    def ended(self, outcome: Commit) -> None:
        """Add a transaction."""
        totals = self.totals
        totals.commits += outcome is Commit.DONE
        totals.aborts += outcome is not Commit.DONE
        if outcome is Commit.DONE and self._uncommitted:
            seconds = np.maximum(time.time() - np.concatenate(self._uncommitted) / 1000, 0)
            counts = np.bincount(np.searchsorted(LATENCY_BUCKETS, seconds), minlength=len(LATENCY_BUCKETS))
            totals.latency_counts = (counts + totals.latency_counts).tolist()
            totals.latency_sum += float(seconds.sum())
        if outcome is not Commit.ABORTED:
            self._uncommitted.clear()


def _limit_counters(task: PartitionTask) -> Counter[str]:
    return Counter({**task.ensemble.counters, "expired_keys": task.expired_keys})
