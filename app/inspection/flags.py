"""Fields that would mislead a model: ids, clocks, and those that give the label away."""

import random
import re
from collections import Counter
from collections.abc import Callable
from operator import ne

from driftline.app.inspection.fields import NEARLY_ALL, Field
from driftline.app.inspection.labels import Labelling
from driftline.app.inspection.sample import Row

ENOUGH_VALUES = 30
ENOUGH_OF_OTHER_CLASSES = 10
LEAK_ERROR = 0.05
"""A leak's errors, as a share of those of a guess."""

DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d|\d\d?[/.]\d\d?[/.]\d{4}")
TIME_WORDS = {"time", "timestamp", "ts", "date", "at", "epoch", "created", "updated"}
CODE_WORDS = {"id", "code", "zip", "zipcode", "postcode", "mcc", "sku"}
# From 2001 to 2100, in seconds, milliseconds, microseconds or nanoseconds.
EPOCHS = [(1e9 * unit, 4.1e9 * unit) for unit in (1, 1e3, 1e6, 1e9)]


def is_timestamp(field: Field) -> bool:
    """Dates as text, or numbers of an epoch's size under a name to match."""
    if field.kind not in ("integer", "number"):
        return sum(bool(DATE.match(text)) for text in field.texts.values()) > NEARLY_ALL * len(field.texts)
    low, high = min(field.numbers.values()), max(field.numbers.values())
    return not TIME_WORDS.isdisjoint(field.words) and any(
        start <= low <= high <= end for start, end in EPOCHS
    )


def is_counter(field: Field, rows: list[Row]) -> bool:
    """Numbers that keep rising, within a partition or within each key."""
    if field.kind not in ("integer", "number") or len(field.counts) < ENOUGH_VALUES:
        return False
    return _rises(field, lambda row: rows[row].partition) or _rises(field, lambda row: rows[row].key)


def _rises(field: Field, group_of: Callable[[int], object]) -> bool:
    latest: dict[object, float] = {}
    rises = falls = 0
    for row, number in field.numbers.items():
        group = group_of(row)
        previous, latest[group] = latest.get(group, number), number
        rises, falls = rises + (number > previous), falls + (number < previous)
    # An hour of the day rises too, but falls back again and again.
    return rises >= ENOUGH_VALUES and falls <= rises // 1000


def is_identifier(field: Field, events: set[int]) -> bool:
    """Text that hardly ever repeats, or such integers under an id's name."""
    values = [text for row, text in field.texts.items() if row in events]
    if len(values) < ENOUGH_VALUES:
        return False
    variety = len(set(values)) / len(values)
    if field.is_named_as_id and field.kind != "number":
        return variety >= 0.5
    return variety >= NEARLY_ALL and 2 * len(field.numbers) < len(field.texts)


def is_code(field: Field) -> bool:
    """Numbers whose order means nothing, going by the name."""
    return field.kind in ("integer", "mixed") and field.words[-1] in CODE_WORDS


def gives_label_away(field: Field, labelling: Labelling) -> bool:
    """Whether events that are neighbours in this field, or both lack it, nearly always share their class."""
    classes, counts = labelling.classes, labelling.counts
    if len(classes) - max(counts.values(), default=0) < ENOUGH_OF_OTHER_CLASSES:
        return False
    rows = [row for row in field.texts if row in classes]
    # Labels often come in runs, which would make any constant field look telling.
    random.Random(0).shuffle(rows)
    rows.sort(
        key=field.numbers.__getitem__ if len(field.numbers) == len(field.texts) else field.texts.__getitem__
    )
    ordered = list(map(classes.__getitem__, rows))
    changes = sum(map(ne, ordered, ordered[1:])) + _changes_by_chance(counts - Counter(ordered))
    by_chance = _changes_by_chance(counts)
    return changes - (len(counts) - 1) <= LEAK_ERROR * by_chance and changes < by_chance / 4


def _changes_by_chance(counts: Counter[str]) -> float:
    """How often the class would change along these events in a random order."""
    return counts.total() - sum(count**2 for count in counts.values()) / max(counts.total(), 1)
