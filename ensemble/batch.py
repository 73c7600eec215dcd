"""The compiled entry point: a batch of events, of many keys, through their models."""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from driftline.detectors.alarm import QUIET
from driftline.detectors.compiling import Record, allocating, entry_point, kernel
from driftline.detectors.edist2 import DRIFT
from driftline.ensemble import growth, layout, learner, step
from driftline.ensemble.blocks import new_block, resized
from driftline.ensemble.events import JOINED, NONE, Batch
from driftline.ensemble.model import Block, Model
from driftline.ensemble.policy import BLOCK_OPEN
from driftline.ensemble.schema import rebuild_column_index
from driftline.ensemble.waiting import rebuild_ticket_index

Blocks: TypeAlias = Any
"""A typed list of blocks. An empty block stands for a model that has yet to see its first event."""


class Outputs(NamedTuple):
    """Arrays for the kernel to fill, each with a row for every event, though changes use few."""

    results: NDArray[np.void]
    shares: NDArray[np.void]  # with no columns if probabilities are not wanted
    level_changes: NDArray[np.void]
    episode_changes: NDArray[np.void]


class Shared(NamedTuple):
    """What lasts from call to call."""

    settings: NDArray[np.void]
    work: NDArray[np.void]
    seeds: NDArray[np.int64]  # of each slot


@entry_point
def run_batch(
    blocks: Blocks, evidence: Blocks, shared: Shared, batch: Batch, order: NDArray[np.int64], out: Outputs
) -> tuple[int, int]:
    """Process the events in `order`. Returns how many level changes and episode changes there were.

    For each episode change, `evidence` gains a copy of the model as it then stood, without its trees.
    """
    settings, work = shared.settings[0], shared.work[0]
    levels = episodes = 0
    for position in order:
        event, result = batch.events[position], out.results[position]
        cells = batch.cells[event.first_cell : event.end_cell]
        if len(blocks[event.slot]) == 0:
            blocks[event.slot] = _first_block(settings, work, shared.seeds[event.slot])
        model = Model(blocks[event.slot], settings, work)
        kind, ticket = step.take_in_hand(model, event, cells)
        while kind == step.NEEDS_ROOM:
            blocks[event.slot] = _moved(blocks[event.slot], settings, work)
            model = Model(blocks[event.slot], settings, work)
            kind, ticket = step.take_in_hand(model, event, cells)

        model.state.events += 1
        result.kind, result.level, result.repeated_id = kind, model.detector.level, False
        result.prediction, result.confidence, result.label_probability = NONE, 0.0, 0.0
        if kind > JOINED:
            continue
        classes = step.answer(model, event, ticket, result)
        _report_shares(model, classes, out.shares[position])
        if event.label == NONE:
            continue

        action, change = step.learn_label(model, event, classes, result)
        if action != BLOCK_OPEN and (model.detector.level != result.level or result.level == DRIFT):
            notice = out.level_changes[levels]
            notice.event, notice.previous, notice.action = position, result.level, action
            _report_level(model, notice)
            levels += 1
        if change != QUIET:
            out.episode_changes[episodes].event, out.episode_changes[episodes].change = position, change
            _plan_evidence(model)
            evidence.append(resized(blocks[event.slot], work.room))
            episodes += 1
    return levels, episodes


@allocating
def _first_block(settings: Record, work: Record, seed: int) -> Block:
    growth.plan_first_room(settings, work)
    block = new_block(work.room)
    learner.begin(Model(block, settings, work), seed)
    return block


@allocating
def _moved(block: Block, settings: Record, work: Record) -> Block:
    block = resized(block, work.room)
    model = Model(block, settings, work)
    rebuild_column_index(model)
    rebuild_ticket_index(model)
    return block


@kernel
def _report_shares(model: Model, classes: int, shares: NDArray[np.void]) -> None:
    for label in range(len(shares)):
        known = label < classes
        shares[label].label = model.classes[label].symbol if known else NONE
        shares[label].probability = model.work.verdict[label] if known else 0.0


@kernel
def _report_level(model: Model, notice: Record) -> None:
    detector = model.detector
    notice.level, notice.deviation, notice.labelled = detector.level, detector.deviation, model.state.labelled
    notice.global_mean, notice.block_mean = detector.tested_global_mean, detector.tested_block_mean
    notice.members = 0
    for member in model.members:
        notice.members += member.active


@kernel
def _plan_evidence(model: Model) -> None:
    room = model.work.room
    for dimension in range(layout.DIMENSIONS):
        room[dimension] = model.room[dimension]
    room[layout.LEAVES] = room[layout.WAITING] = room[layout.WAITING_SLOTS] = 0
