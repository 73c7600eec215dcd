"""A worker's place in the consumer group.

This consumer only holds the place: its partitions stay paused, and `KafkaReader` does the reading. So a
rebalance never arrives in the middle of a batch, and nothing depends on seeking a paused partition.
"""

import struct
import time
from collections.abc import Callable
from typing import cast

from confluent_kafka import OFFSET_END, Consumer, KafkaError, TopicPartition

from driftline.app.kafka.clients import Clients
from driftline.app.kafka.config import member_config
from driftline.app.state.ports import Listener

STANDBY_SECONDS = 2.0  # in the group with no assignment
METADATA_START, METADATA_MAGIC = struct.Struct("=7si"), b"CGMDv2:"


class Membership:
    """Implements `Group`."""

    def __init__(self, clients: Clients) -> None:
        self._clients = clients
        self._consumer = clients.consumer(member_config(clients.settings))
        self._listener: Listener | None = None
        self._member_id: str | None = None
        self._joined = False
        self._outside_at = time.monotonic()
        self._consumer.subscribe(
            [clients.settings.required("input")],
            on_assign=self._on_assign,
            on_revoke=self._callback(lambda listener: listener.revoked),
            on_lost=self._callback(lambda listener: listener.lost),
        )

    def poll(self, listener: Listener) -> None:
        self._listener = listener
        try:
            while (message := self._consumer.poll(0)) is not None:
                if (error := message.error()) and error.code() != KafkaError._PARTITION_EOF:
                    self._clients.tolerate(error)
        finally:
            self._listener = None
        if not self._joined and self._stands_by():
            self._joined = True
            listener.assigned([])

    def credentials(self) -> object | None:
        """What lets the broker refuse offsets from a worker that has been replaced; None if it has been.

        When its session ends, the client forgets its member id, and the broker takes offsets with no
        member id from anyone. Reading the id after the metadata shows that the metadata had it.
        """
        metadata = self._consumer.consumer_group_metadata()
        return metadata if self._member_id and self._consumer.memberid() == self._member_id else None

    def close(self) -> None:
        self._consumer.close()

    def _stands_by(self) -> bool:
        """Under group.protocol=consumer no callback tells of an empty first assignment, but the epoch shows it."""
        magic, epoch = METADATA_START.unpack_from(cast(bytes, self._consumer.consumer_group_metadata()))
        if magic != METADATA_MAGIC or epoch <= 0:
            self._outside_at = time.monotonic()
        return time.monotonic() - self._outside_at > STANDBY_SECONDS

    def _on_assign(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        consumer.incremental_assign([TopicPartition(p.topic, p.partition, OFFSET_END) for p in partitions])
        consumer.pause(partitions)
        self._member_id, self._joined = consumer.memberid(), True
        self._callback(lambda listener: listener.assigned)(consumer, partitions)

    def _callback(
        self, method: Callable[[Listener], Callable[[list[int]], None]]
    ) -> Callable[[Consumer, list[TopicPartition]], None]:
        def call(_: Consumer, partitions: list[TopicPartition]) -> None:
            if self._listener:
                method(self._listener)([partition.partition for partition in partitions])

        return call
