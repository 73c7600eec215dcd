"""One event's way through its key's model: make room, predict, then learn, wait or join."""

import numpy as np

from driftline.detectors import alarm
from driftline.detectors.compiling import Record, kernel
from driftline.ensemble import growth, learner, schema, waiting, watching
from driftline.ensemble.events import JOINED, NONE, ORPHAN, PREDICTED, REPEAT
from driftline.ensemble.layout import NO_CLASS
from driftline.ensemble.model import Model
from driftline.ensemble.policy import BLOCK_OPEN
from driftline.ensemble.schema import Cells
from driftline.ensemble.waiting import NO_TICKET

NEEDS_ROOM = -1


@kernel
def take_in_hand(model: Model, event: Record, cells: Cells) -> tuple[int, int]:
    """Read an event, adopting its new fields if it is to be kept. Returns its kind and its ticket.

    The kind is NEEDS_ROOM if the model must first move into `work.room`. The call is then repeated.
    """
    unknown_fields, unknown_columns = schema.read_cells(model, cells)
    kind, ticket = _sort_by_id(model, event, unknown_fields) if event.id != NONE else (PREDICTED, NO_TICKET)
    learns = event.label != NONE and kind <= JOINED
    waits = event.label == NONE and event.id != NONE and ticket == NO_TICKET
    if not learns and not waits:
        return kind, ticket

    state = model.state
    if waits and waiting.is_worth_compacting(model):
        waiting.compact_tickets(model)
    tickets = int(waits and state.waiting_end == len(model.tickets))
    classes = int(
        learns
        and state.classes == len(model.classes)
        and schema.find_class(model, event.label) == NO_CLASS
        and schema.can_add_class(model)
    )
    fields = columns = 0
    cramped = tickets or classes or growth.is_cramped(model)
    if unknown_columns and kind == PREDICTED and not cramped:
        fields, columns = schema.adopt_cells(model, cells)
        schema.read_cells(model, cells)
    if cramped or fields or columns:
        growth.plan_room(model, fields, columns, classes, tickets)
        return NEEDS_ROOM, ticket
    return kind, ticket


@kernel
def _sort_by_id(model: Model, event: Record, unknown_fields: int) -> tuple[int, int]:
    waiting.expire_tickets(model, event.time)
    position = waiting.find_ticket(model, event.id)
    is_open = position != NO_TICKET and model.tickets[position].open != 0
    if event.label == NONE:
        return PREDICTED, position if is_open else NO_TICKET
    if position != NO_TICKET:
        if is_open and not waiting.is_overdue(model, model.tickets[position], event.time):
            return JOINED, position
        if model.tickets[position].answered:
            return REPEAT, position
        return ORPHAN, position
    # A label may come with notes of its own, which are not the features of an event.
    for field in range(model.state.fields):
        if not np.isnan(model.work.values[field]):
            return PREDICTED, NO_TICKET
    return (PREDICTED if unknown_fields and model.state.fields == 0 else ORPHAN), NO_TICKET


@kernel
def answer(model: Model, event: Record, ticket: int, result: Record) -> int:
    """Predict the event in hand, or for a late label bring back the prediction made.

    Returns how many classes `work.verdict` covers.
    """
    joined = result.kind == JOINED
    if joined:
        waiting.recall_values(model, ticket)
    prediction, classes = learner.predict(model), model.state.classes
    if joined:
        prediction, classes = (int(model.tickets[ticket].prediction), int(model.tickets[ticket].classes))
        waiting.recall_opinions(model, ticket)
        waiting.close_ticket(model, model.tickets[ticket])
        model.tickets[ticket].answered = 1
    elif event.label == NONE and event.id != NONE:
        result.repeated_id = ticket != NO_TICKET
        if ticket == NO_TICKET:
            waiting.issue_ticket(model, event, prediction)
    if prediction != NO_CLASS:
        result.prediction, result.confidence = (
            model.classes[prediction].symbol,
            model.work.verdict[prediction],
        )
    return int(classes)


@kernel
def learn_label(model: Model, event: Record, classes: int, result: Record) -> tuple[int, int]:
    """Score the answer and learn from it. Returns the policy's action, and what the alarm did."""
    work = model.work
    work.label = schema.find_class(model, event.label)
    if work.label == NO_CLASS:
        if not schema.can_add_class(model):
            work.capped_classes += 1
            return BLOCK_OPEN, alarm.QUIET
        work.label = schema.add_class(model, event.label)
        learner.consult_members(model)
    if work.label < classes:
        result.label_probability = work.verdict[work.label]

    wrong = result.prediction != event.label
    action = learner.learn(model, wrong, classes)
    return action, watching.watch(model, event, wrong)
