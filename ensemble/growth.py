"""How much room a model gets. Room is part of a model's state, so it grows alike wherever it runs."""

from driftline.detectors.compiling import Record, inlined, kernel
from driftline.ensemble import layout, waiting
from driftline.ensemble.limits import MAX_CLASSES, MAX_COLUMNS, MAX_FIELDS
from driftline.ensemble.model import Model
from driftline.ensemble.schema import CANDIDATE_SLOTS, TRUSTED_CATEGORIES
from driftline.ensemble.tree import leaf_cap
from driftline.ensemble.window import REFERENCE_LENGTH

FIRST_ROWS, SECOND_ROWS = 8, 32


@kernel
def plan_first_room(settings: Record, work: Record) -> None:
    """Put a new model's room into `work.room`."""
    room = work.room
    for dimension in range(layout.DIMENSIONS):
        room[dimension] = 0
    room[layout.ONE] = room[layout.COLUMN_SLOTS] = 1
    room[layout.SEATS], room[layout.LEAVES] = settings.members + settings.extra_members, settings.members
    room[layout.VOTERS] = layout.FIRST_MEMBER + room[layout.SEATS]
    room[layout.CLASSES], room[layout.ROWS] = 2, FIRST_ROWS


@inlined
def is_cramped(model: Model) -> bool:
    """Whether learning one more event could overflow the window or the leaves."""
    return bool(_rows_wanted(model) > model.room[layout.ROWS] or _leaves_wanted(model) > len(model.leaves))


@inlined
def _rows_wanted(model: Model) -> int:
    return int(min(model.state.labelled + 1, model.settings.window))


@inlined
def _leaves_wanted(model: Model) -> int:
    """Enough for every split that the rows still to be learned can bring."""
    seats, settings = len(model.members), model.settings
    if model.state.labelled + 1 < settings.grace and model.detector.global_errors == 0:
        return len(model.leaves)  # too young to split or to drift
    spare = seats * (1 + int(model.policy.unlearned_rows / settings.grace))
    if model.state.leaves + spare <= len(model.leaves):
        return len(model.leaves)
    return int(
        max(min(model.state.leaves + spare, _most_leaves(model)), model.state.leaves + settings.extra_members)
    )


@inlined
def _most_leaves(model: Model) -> int:
    return int(len(model.members) * leaf_cap(model) + model.settings.extra_members)


@kernel
def plan_room(model: Model, fields: int, columns: int, classes: int, tickets: int) -> None:
    """Put into `work.room` what the model needs to take so many more of each, and to learn an event."""
    state, room, window = model.state, model.work.room, model.settings.window
    for dimension in range(layout.DIMENSIONS):
        room[dimension] = model.room[dimension]
    room[layout.FIELDS] = _stretched(room[layout.FIELDS], state.fields + fields, MAX_FIELDS)
    room[layout.COLUMNS] = _stretched(room[layout.COLUMNS], state.columns + columns, MAX_COLUMNS)
    room[layout.CLASSES] = _stretched(room[layout.CLASSES], state.classes + classes, MAX_CLASSES)
    room[layout.LEAVES] = _stretched(room[layout.LEAVES], _leaves_wanted(model), _most_leaves(model))
    if _rows_wanted(model) > room[layout.ROWS]:
        room[layout.ROWS] = min(max(2 * room[layout.ROWS], SECOND_ROWS), window)
    if room[layout.ROWS] >= min(2 * REFERENCE_LENGTH, window):
        room[layout.REFERENCE_ROWS] = REFERENCE_LENGTH
    if state.columns + columns - state.fields - fields >= TRUSTED_CATEGORIES:
        room[layout.CANDIDATES] = CANDIDATE_SLOTS
    room[layout.COLUMN_SLOTS] = index_slots(room[layout.COLUMNS])
    _plan_tickets(model, tickets)


@kernel
def _plan_tickets(model: Model, tickets: int) -> None:
    """Tickets widen with the model, so their room may have to shrink, at the cost of the oldest."""
    room = model.work.room
    most = waiting.most_tickets(room[layout.FIELDS], room[layout.CLASSES], room[layout.VOTERS])
    if room[layout.WAITING] > most:
        waiting.give_up_beyond(model, waiting.most_open(most))
        waiting.compact_tickets(model)
    room[layout.WAITING] = min(
        _stretched(room[layout.WAITING], model.state.waiting_end + tickets, most), most
    )
    room[layout.WAITING_SLOTS] = index_slots(room[layout.WAITING]) if room[layout.WAITING] else 0


@inlined
def _stretched(room: int, wanted: int, cap: int) -> int:
    """Growing by a share of what there is keeps the cost of copying in proportion."""
    return room if wanted <= room else max(wanted, min(room + room // 3, cap))


@inlined
def index_slots(entries: int) -> int:
    """The size of a hash index: a power of two, at most half full."""
    slots = 1
    while slots < 2 * entries:
        slots *= 2
    return slots
