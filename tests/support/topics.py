"""Making, filling and reading topics, with none of Driftline's own code."""

import time
import uuid
from contextlib import closing

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    IsolationLevel,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, NewTopic, OffsetSpec

from tests.support.programs import wait_until

TIMEOUT = 120


def create_topic(address, partitions=1, config=None, name=None):
    """Create a topic, under a unique name unless given one, and return the name once it can be used."""
    name = name or f"events-{uuid.uuid4().hex[:12]}"
    admin = AdminClient({"bootstrap.servers": address})
    config = {setting: str(value) for setting, value in (config or {}).items()}
    admin.create_topics([NewTopic(name, partitions, config=config)])[name].result()
    wait_until(lambda: admin.list_topics(name, TIMEOUT).topics[name].partitions)
    return name


def produce(address, topic, pairs):
    """Write (key, value) pairs, placed as Java clients place them, and wait until all are stored."""
    failures = []
    producer = Producer(
        {
            "bootstrap.servers": address,
            "partitioner": "murmur2_random",
            "enable.idempotence": True,
            "retry.backoff.ms": 10,
            "message.max.bytes": 100_000_000,
            "queue.buffering.max.messages": 0,
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: failures.append(error),
        }
    )
    for key, value in pairs:
        producer.produce(topic, value, key)
    assert producer.flush(TIMEOUT) == 0
    assert not failures, failures[0]


def end_offsets(address, topic):
    """Each partition's high watermark, which lies beyond any open transaction."""
    admin = AdminClient({"bootstrap.servers": address})
    metadata = admin.list_topics(topic, TIMEOUT).topics[topic]
    if metadata.error:
        raise KafkaException(metadata.error)
    latest = {TopicPartition(topic, partition): OffsetSpec.latest() for partition in metadata.partitions}
    answers = admin.list_offsets(latest, isolation_level=IsolationLevel.READ_UNCOMMITTED)
    return {place.partition: answer.result().offset for place, answer in answers.items()}


def read_all(address, topic):
    """Every committed `Message`, by partition and offset. Waits for the transactions open now to end."""
    ends = {partition: end for partition, end in end_offsets(address, topic).items() if end}
    settings = {
        "bootstrap.servers": address,
        "group.id": "read-all",
        "enable.auto.commit": False,
        "isolation.level": "read_committed",
        "enable.partition.eof": True,
        "fetch.wait.max.ms": 50,
        "fetch.queue.backoff.ms": 10,
    }
    messages = []
    deadline = time.monotonic() + TIMEOUT
    with closing(Consumer(settings)) as consumer:
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in ends])
        while ends:
            assert time.monotonic() < deadline, f"{topic} was not read up to {ends}"
            for message in consumer.consume(10_000, 0.05):
                if not message.error():
                    messages.append(message)
                elif message.error().name() != "_PARTITION_EOF":
                    raise KafkaException(message.error())
                # Markers and aborted records are never delivered, so an end-of-partition notice counts too.
                if message.offset() + (not message.error()) >= ends.get(message.partition(), 0):
                    ends.pop(message.partition(), None)
    return sorted(messages, key=lambda message: (message.partition(), message.offset()))
