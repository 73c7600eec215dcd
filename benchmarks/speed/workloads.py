"""The events that are measured."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any

import numpy as np
import orjson

from benchmarks.scenarios import Stream

Event = dict[str, Any]
Message = tuple[bytes, bytes]

NOISE = 0.05
CATEGORIES = 10
NESTED_TOGETHER = 4
LABEL_DELAY = 10_000
POOL_CELLS = 1_600_000


@dataclass(frozen=True)
class Workload:
    """A shape of input. The defaults are the headline's."""

    events: int = 2_000_000
    keys: int = 1_000
    features: int = 8
    categorical: int = 0
    classes: int = 2
    partitions: int = 4
    skewed: bool = False
    nested: bool = False
    late_labels: bool = False
    avro: bool = False

    def stream(self, length: int) -> Stream:
        """Uniform features, labelled by the greatest of one linear score for each class, with noise."""
        random = np.random.default_rng(0)
        features = random.random((length, self.features)).round(4)
        labels = ((features - 0.5) @ random.normal(size=(self.features, self.classes))).argmax(axis=1)
        wrong = (labels + random.integers(1, self.classes, length)) % self.classes
        return Stream(features, np.where(random.random(length) < NOISE, wrong, labels))

    def pool(self) -> list[Event]:
        """Distinct events, which are then sent round and round, so that making input takes little time."""
        stream = self.stream(min(self.events, POOL_CELLS // self.features))
        return list(map(self._event, stream.features.tolist(), stream.labels.tolist()))

    def key_order(self) -> Iterator[bytes]:
        """Each event's key: all equally often, in random order, or by Zipf's law if skewed."""
        random = np.random.default_rng(1)
        names = [b"key-%d" % key for key in range(self.keys)]
        if self.skewed:
            weights = 1 / np.arange(1, self.keys + 1)
            order = random.choice(self.keys, self.events, p=weights / weights.sum())
        else:
            order = random.permutation(self.events) % self.keys
        return map(names.__getitem__, order.data)

    def messages(self, encode: Callable[[Event], bytes] = orjson.dumps) -> Iterator[Message]:
        """Kafka keys and values."""
        if self.late_labels:
            return self._with_late_labels(encode)
        return zip(self.key_order(), cycle(map(encode, self.pool())))

    def avro_schema(self) -> dict[str, Any]:
        fields = [{"name": f"x{column}", "type": "double"} for column in range(self.features)]
        return {"type": "record", "name": "Event", "fields": [*fields, {"name": "label", "type": "int"}]}

    def _event(self, row: list[Any], label: int) -> Event:
        row[: self.categorical] = [f"c{int(value * CATEGORIES)}" for value in row[: self.categorical]]
        event: Event = {}
        for column, value in enumerate(row):
            parent = event.setdefault(f"group{column // NESTED_TOGETHER}", {}) if self.nested else event
            parent[f"x{column}"] = value
        return event | {"label": label}

    def _with_late_labels(self, encode: Callable[[Event], bytes]) -> Iterator[Message]:
        """Runs of unlabelled events, each followed by the run of their labels."""
        events = enumerate(zip(self.key_order(), cycle(self.pool())))
        while run := list(islice(events, LABEL_DELAY)):
            for number, (key, event) in run:
                yield key, encode(event | {"id": number, "label": None})
            for number, (key, event) in run:
                yield key, encode({"id": number, "label": event["label"]})
