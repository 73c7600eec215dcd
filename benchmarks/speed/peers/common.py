"""What the peers share: their arguments, their client settings, their model and their record."""

import argparse
from collections import defaultdict
from typing import Any

from river.tree import HoeffdingTreeClassifier

Event = dict[str, Any]
Trees = list[HoeffdingTreeClassifier]

# Tuned for a backlog, as Driftline's own clients are.
CONSUMER: dict[str, Any] = {"fetch.queue.backoff.ms": 10, "fetch.wait.max.ms": 100}
PRODUCER: dict[str, Any] = {"linger.ms": 20, "queue.buffering.max.messages": 1_000_000}


def parser() -> argparse.ArgumentParser:
    arguments = argparse.ArgumentParser()
    for name in ("--brokers", "--input", "--name"):
        arguments.add_argument(name, required=True)
    return arguments


def new_trees(features: Event) -> Trees:
    """River's defaults, which on numbers alone select its native code."""
    nominal: list[Any] = [name for name, value in features.items() if isinstance(value, str)]
    return [HoeffdingTreeClassifier(nominal_attributes=nominal or None) for _ in range(3)]


def predict_then_learn(trees: Trees, features: Event, label: Any) -> tuple[Any, float | None]:
    votes: dict[Any, float] = defaultdict(float)
    for tree in trees:
        for candidate, share in tree.predict_proba_one(features).items():
            votes[candidate] += share
        tree.learn_one(features, label)
    if not votes:
        return None, None
    prediction = max(votes, key=votes.__getitem__)
    return prediction, votes[prediction] / len(trees)
