"""A consumer of chosen partitions that cannot fall silent unnoticed."""

import time
from collections.abc import Callable, Mapping

import structlog
from confluent_kafka import Consumer, TopicPartition

from driftline.app.kafka.stalls import abandon

SILENCE_SECONDS = 10.0
LONGEST_PATIENCE_SECONDS = 80.0

logger = structlog.get_logger()


class Cursor:
    """After a broker's restart, a consumer now and then fetches no more and reports nothing.

    A partition that is assigned anew always answers, if only with its end. So a silent one is assigned
    anew, and if it stays silent the consumer is replaced.
    """

    def __init__(self, make_consumer: Callable[[], Consumer]) -> None:
        self._make_consumer, self.consumer = make_consumer, make_consumer()
        self.places: dict[int, TopicPartition] = {}
        """Each followed partition, with the offset to be read next."""
        self._silent_since: dict[int, float] = {}
        self._asked: set[int] = set()
        self._patience = SILENCE_SECONDS

    def follow(self, topic: str, partition: int, offset: int) -> None:
        """Read a partition from this offset, in place of any other with its number."""
        self.unfollow(partition)
        self.places[partition] = TopicPartition(topic, partition, offset)
        self._assign([partition])

    def unfollow(self, partition: int) -> None:
        """Read a partition no more."""
        if place := self.places.pop(partition, None):
            self.consumer.incremental_unassign([place])
            del self._silent_since[partition]
            self._asked.discard(partition)

    def advance(self, reached: Mapping[int, int], *, drained: bool) -> None:
        """Call after each read, with the next offset of each partition that gave anything.

        Unless the read `drained` the consumer, a silent partition may only be waiting its turn, and gets longer.
        """
        now = time.monotonic()
        for partition, offset in reached.items():
            self.places[partition].offset, self._silent_since[partition] = offset, now
            self._asked.discard(partition)
        if not self._asked:
            self._patience = SILENCE_SECONDS
        patience = self._patience if drained else LONGEST_PATIENCE_SECONDS
        silent = [partition for partition, since in self._silent_since.items() if now - since > patience]
        if not self._asked.isdisjoint(silent):
            self._replace_consumer()
        elif silent:
            self.consumer.incremental_unassign([self.places[partition] for partition in silent])
            self._assign(silent)

    def _replace_consumer(self) -> None:
        logger.warning("reconnecting", partitions=sorted(self._asked))
        self.consumer.unassign()
        abandon(self.consumer)
        self.consumer = self._make_consumer()
        self._assign(list(self.places))
        # The link may only be slow, and must not be cut off again and again.
        self._patience = min(2 * self._patience, LONGEST_PATIENCE_SECONDS)

    def _assign(self, partitions: list[int]) -> None:
        self.consumer.incremental_assign([self.places[partition] for partition in partitions])
        self._silent_since |= dict.fromkeys(partitions, time.monotonic())
        self._asked.update(partitions)
