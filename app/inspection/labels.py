"""Which field is the label, and which joins late labels to their events."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from driftline.app.decoding.scalars import class_json
from driftline.app.inspection.fields import NEARLY_ALL, Field
from driftline.app.messages import Key

USUAL_MOST_CLASSES = 200
LABEL_WORDS = {"label", "target", "class", "outcome", "y", "truth"}
ANSWER_WORDS = {"is", "has", "was", "result", "fraud", "churn", "churned", "clicked", "converted", "failed"}
# In a short sample, many labels belong to events from before it.
LEAST_JOINED_SHARE = 0.3


class Labelling(NamedTuple):
    """Which rows are events, and the class that each turned out to have."""

    events: set[int]
    classes: dict[int, str]
    counts: Counter[str]
    """Of those classes."""
    delays: list[int]
    """For each late label, how many messages after its event it came."""


def label_candidates(fields: Iterable[Field]) -> list[Field]:
    """The fields with few enough values, likeliest first: by name, then by having few, then the last."""
    candidates = [
        field
        for field in reversed(list(fields))
        if field.kind != "number" and 2 <= len(field.counts) <= USUAL_MOST_CLASSES and field.variety <= 0.5
    ]
    return sorted(
        candidates,
        key=lambda field: (
            LABEL_WORDS.isdisjoint(field.words),
            ANSWER_WORDS.isdisjoint(field.words),
            len(field.counts) > 10,
        ),
    )


def find_id(fields: Iterable[Field], label: Field, keys: list[Key]) -> Field | None:
    """The field that names an event when it comes without a label, and again when its label does."""
    others = [field for field in fields if field is not label and field.texts]
    if len(label.texts) >= NEARLY_ALL * len(keys):
        return None
    carried = [field for field in others if _with_label(field, label) >= NEARLY_ALL * len(label.texts)]
    usual = [
        field
        for field in others
        if 2 * (len(field.texts) - _with_label(field, label)) > len(keys) - len(label.texts)
    ]
    labels_come_alone = 2 * len(set(usual) - set(carried)) >= len(usual)
    candidates = [
        field
        for field in carried
        if field.kind in ("text", "integer", "mixed")
        and _names_events(field, label, keys)
        and (
            labels_come_alone or len(join(label, field, keys).delays) >= LEAST_JOINED_SHARE * len(label.texts)
        )
    ]
    return max(candidates, key=lambda field: (field.is_named_as_id, len(field.counts)), default=None)


def _with_label(field: Field, label: Field) -> int:
    return sum(map(label.texts.__contains__, field.texts))


def _names_events(field: Field, label: Field, keys: list[Key]) -> bool:
    """An id need only be unique within its key."""
    names = {(keys[row], text) for row, text in field.texts.items() if row not in label.texts}
    is_varied = field.is_named_as_id or len(field.counts) >= len(names) / 2
    return is_varied and len(names) >= NEARLY_ALL * (len(keys) - len(label.texts))


def join(label: Field, id_field: Field | None, keys: list[Key]) -> Labelling:
    """Give each late label to the event that waits under its key and id."""
    ids = id_field.texts if id_field else {}
    labelling = Labelling(set(), {}, Counter(), [])
    waiting: dict[tuple[Key, str], int] = {}
    unmatched = []
    for row, key in enumerate(keys):
        name = (key, ids.get(row, ""))
        if row not in label.texts:
            labelling.events.add(row)
            if row in ids:
                waiting.setdefault(name, row)
        elif (event := waiting.pop(name, None)) is not None:
            labelling.classes[event] = label.texts[row]
            labelling.delays.append(row - event)
        else:
            unmatched.append(row)
    # Where events mostly wait, a label without one belongs to an event from before the sample.
    if not id_field or len(unmatched) > len(labelling.events):
        labelling.events.update(unmatched)
        labelling.classes.update((row, label.texts[row]) for row in unmatched)
    labelling.counts.update(labelling.classes.values())
    return labelling


def class_balance(label: Field) -> Counter[str]:
    """How often each class occurs."""
    return Counter(map(class_json, label.texts.values()))
