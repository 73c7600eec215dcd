"""A consumer loop written by hand, with no fault tolerance: bare, or with three River trees for each key."""

import gc
from typing import Any

import orjson
from confluent_kafka import Consumer, Producer

from benchmarks.speed.peers.common import (
    CONSUMER,
    PRODUCER,
    Event,
    Trees,
    new_trees,
    parser,
    predict_then_learn,
)


def flatten(event: Event) -> Event:
    return {f"{group}.{name}": value for group, fields in event.items() for name, value in fields.items()}


def serve(brokers: str, topic: str, name: str, *, learns: bool, nested: bool) -> None:
    cluster = {"bootstrap.servers": brokers}
    consumer = Consumer(cluster | CONSUMER | {"group.id": name, "auto.offset.reset": "earliest"})
    producer = Producer(cluster | PRODUCER | {"delivery.report.only.error": True})
    consumer.subscribe([topic])
    output = f"{name}.predictions"
    models: dict[bytes, Trees] = {}
    prediction, confidence = None, None
    while True:
        messages: list[Any] = consumer.consume(2000, 0.05)
        for message in messages:
            key, event = message.key(), orjson.loads(message.value())
            label = event.pop("label")
            if learns:
                features = flatten(event) if nested else event
                trees = models.get(key) or models.setdefault(key, new_trees(features))
                prediction, confidence = predict_then_learn(trees, features, label)
            record = {
                "key": key.decode(),
                "partition": message.partition(),
                "offset": message.offset(),
                "timestamp": message.timestamp()[1],
                "prediction": prediction,
                "confidence": confidence,
                "label": label,
            }
            producer.produce(output, orjson.dumps(record), key)
        producer.poll(0)


if __name__ == "__main__":
    arguments = parser()
    arguments.add_argument("--learns", action="store_true")
    arguments.add_argument("--nested", action="store_true")
    given = arguments.parse_args()
    gc.disable()  # The loop makes no cycles, and collections would walk every model.
    serve(given.brokers, given.input, given.name, learns=given.learns, nested=given.nested)
