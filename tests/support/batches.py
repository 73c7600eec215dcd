"""Batches for the keyed ensemble, made from plain dicts."""

from typing import NamedTuple

import numpy as np

from driftline.ensemble.events import CELL, EVENT, NONE, Batch, symbol_of
from driftline.ensemble.keyed import KeyedEnsemble
from driftline.ensemble.settings import preset


class Event(NamedTuple):
    """Text features are categories. A label or id of None is absent."""

    features: dict
    label: object = None
    id: object = None
    time: int = 0
    slot: int = 0


def symbol(value):
    return NONE if value is None else symbol_of(str(value))


def batch_of(events):
    rows, cells = [], []
    for event in events:
        first = len(cells)
        for name, value in event.features.items():
            is_category = isinstance(value, str)
            cells.append((symbol(name), 0.0, symbol(value)) if is_category else (symbol(name), value, NONE))
        rows.append((event.slot, first, len(cells), symbol(event.label), symbol(event.id), 0, event.time))
    return Batch(np.array(rows, EVENT), np.array(cells, CELL))


def ensemble_of(name="default", slots=1, **changes):
    """An ensemble whose slots are started, each with its number as its seed."""
    ensemble = KeyedEnsemble(preset(name, **changes))
    ensemble.start(range(slots), range(slots))
    return ensemble


def hits(ensemble, events):
    """Learn the events, and say of each whether it was predicted right."""
    batch = batch_of(events)
    return ensemble.learn(batch).results["prediction"] == batch.events["label"]
