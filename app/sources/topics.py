"""A range of a topic, read without joining a group or committing anything."""

import time
from collections import defaultdict
from collections.abc import Generator
from contextlib import closing
from typing import cast

import numpy as np
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from driftline.app.errors import DriftlineError
from driftline.app.kafka.clients import Clients
from driftline.app.messages import Headers, Messages
from driftline.app.positions import Position
from driftline.app.settings import Settings

BATCH_MESSAGES = 20_000
POLL_SECONDS = 0.1
# Past the 60 s that producers give a transaction by default, after which the broker ends it.
PATIENCE_SECONDS = 90.0

Ranges = dict[int, range]


def topic_batches(
    settings: Settings, start: Position = "earliest", end: Position = "latest"
) -> Generator[tuple[int, Messages], None, None]:
    """The committed messages from `start` up to `end`, or to the end that exists now if that is sooner."""
    clients = Clients(settings)
    yield from read_ranges(clients, find_ranges(clients, start, end))


def find_ranges(clients: Clients, start: Position, end: Position) -> Ranges:
    """The offsets that these positions mean in each partition of the input."""
    topic = clients.settings.required("input")
    try:
        return {
            partition: range(clients.resolve(topic, partition, start), clients.resolve(topic, partition, end))
            for partition in range(clients.existing_topic(topic).partitions)
        }
    except KafkaException as error:
        raise DriftlineError(f"Cannot read the topic {topic}: {clients.describe(error.args[0])}.") from None


def read_ranges(clients: Clients, ranges: Ranges) -> Generator[tuple[int, Messages], None, None]:
    """The committed messages at these offsets, each partition's in order."""
    topic = clients.settings.required("input")
    ends = {partition: offsets.stop for partition, offsets in ranges.items() if offsets}
    with closing(clients.consumer()) as consumer:
        consumer.assign([TopicPartition(topic, partition, ranges[partition].start) for partition in ends])
        heard_at = time.monotonic()
        while ends:
            batches, reached = _poll(consumer, clients)
            for partition, messages in batches.items():
                if partition in ends and (wanted := messages.split_at(ends[partition])[0]):
                    yield partition, wanted
                heard_at = time.monotonic()
            for partition, offset in reached.items():
                if partition in ends and offset >= ends[partition]:
                    consumer.pause([TopicPartition(topic, partition)])
                    del ends[partition]
            if ends and time.monotonic() - heard_at > PATIENCE_SECONDS:
                raise DriftlineError(
                    f"Partition {min(ends)} of {topic} has sent nothing for {PATIENCE_SECONDS:.0f} s: "
                    "its broker is down, or a transaction is still open. Try again, or stop sooner with --to."
                )


def _poll(consumer: Consumer, clients: Clients) -> tuple[dict[int, Messages], dict[int, int]]:
    """What came from each partition, and how far each has been read."""
    # Markers and aborted records are never delivered, so only an end-of-partition notice tells of them.
    reached: dict[int, int] = {}
    received: dict[int, list[Message]] = defaultdict(list)
    for message in consumer.consume(BATCH_MESSAGES, POLL_SECONDS):
        error = message.error()
        if error is None:
            received[message.partition() or 0].append(message)
        elif error.code() == KafkaError._PARTITION_EOF:
            reached[message.partition() or 0] = message.offset() or 0
        else:
            raise DriftlineError(
                f"Cannot read the topic {clients.settings.input}: {clients.describe(error)}."
            )
    batches = {partition: _as_columns(messages) for partition, messages in received.items()}
    for partition, batch in batches.items():
        reached[partition] = max(reached.get(partition, 0), int(batch.offsets[-1]) + 1)
    return batches, reached


def _as_columns(messages: list[Message]) -> Messages:
    return Messages(
        np.fromiter(map(Message.offset, messages), np.int64, len(messages)),
        np.array([timestamp for _, timestamp in map(Message.timestamp, messages)], np.int64),
        list(map(Message.key, messages)),
        list(map(Message.value, messages)),
        lambda row: cast(Headers, messages[row].headers() or ()),
    )
