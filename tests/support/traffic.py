"""Seeded input for the service: keys of skewed sizes, whose concepts flip, among some unusable messages."""

import json
import random
from collections import Counter, deque


def traffic(count, keys=20, seed=0, flip_every=700, junk=0.002, label_delay=None):
    """Yield (key, value) pairs. With `label_delay`, each label follows its event by that many events."""
    rng, seen, labels = random.Random(seed), Counter(), deque()
    for number in range(count):
        key = f"key-{int(keys * rng.random() ** 3)}".encode()
        if rng.random() < junk:
            yield key, rng.choice([b"not json", b"[1]", b"\xff\xfe", None])
        seen[key] += 1
        x, y, colour = round(rng.random(), 4), round(rng.random(), 4), rng.choice(["red", "green", "blue"])
        label = (
            (x + y + 0.2 * (colour == "red") > 1.05)
            ^ (seen[key] // flip_every % 2 == 1)
            ^ (rng.random() < 0.05)
        )
        event = {"x": x, "where": {"y": y, "colour": colour}}
        answer = {"label": "high" if label else "low"}
        if label_delay is None:
            yield key, json.dumps(event | answer).encode()
            continue
        yield key, json.dumps(event | {"id": f"e{number}"}).encode()
        labels.append((key, json.dumps(answer | {"id": f"e{number}"}).encode()))
        if len(labels) > label_delay:
            yield labels.popleft()
