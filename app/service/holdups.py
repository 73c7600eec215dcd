"""Telling people of a restore that has stopped moving."""

import time
from collections.abc import Mapping
from weakref import WeakKeyDictionary

import structlog

from driftline.app.state.recovery import Recovery

# Kafka looks for overdue transactions only now and then, so one may stay open for twice its time.
TRANSACTION_TIMES = 3
HINT = (
    "If the brokers are up, a transaction is still open in this partition of the snapshots or in the group's "
    "offsets: look for it with `kafka-transactions find-hanging`."
)

logger = structlog.get_logger()


class Holdups:
    """A restore waits for open transactions without limit, and a broker's fault can leave one open for ever."""

    def __init__(self, transaction_seconds: float) -> None:
        self._patience = TRANSACTION_TIMES * transaction_seconds
        self._seen: WeakKeyDictionary[Recovery, tuple[int, float]] = WeakKeyDictionary()
        """What remained of each, and since when."""

    def check(self, recovering: Mapping[int, Recovery]) -> None:
        """Call often. Warns of each restore that has stood still for too long, and again as long after."""
        now = time.monotonic()
        for partition, recovery in recovering.items():
            remaining, since = self._seen.get(recovery, (None, now))
            if remaining != recovery.remaining:
                self._seen[recovery] = recovery.remaining, now
            elif now - since > self._patience:
                self._seen[recovery] = recovery.remaining, now
                logger.warning("restore_held_up", partition=partition, hint=HINT)
