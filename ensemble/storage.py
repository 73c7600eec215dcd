"""Compiled access to a typed list of blocks. numba's own methods would compile anew in every process."""

import numpy as np
from numba import types
from numba.typed import List
from numpy.typing import NDArray

from driftline.detectors.compiling import entry_point
from driftline.ensemble.batch import Blocks, Shared
from driftline.ensemble.events import NONE
from driftline.ensemble.layout import NO_CLASS
from driftline.ensemble.model import Block, Model
from driftline.ensemble.schema import find_class

BLOCK_TYPE = types.uint8[::1]


@entry_point
def no_blocks() -> Blocks:
    """An empty list."""
    return List.empty_list(BLOCK_TYPE)


@entry_point
def get_block(blocks: Blocks, slot: int) -> Block:
    """The block itself, not a copy."""
    block: Block = blocks[slot]
    return block


@entry_point
def put_block(blocks: Blocks, slots: NDArray[np.int64], block: Block) -> None:
    """Put one block in each of these slots, lengthening the list as needed."""
    for slot in slots:
        while len(blocks) <= slot:
            blocks.append(block)
        blocks[slot] = block


@entry_point
def count_classes(
    blocks: Blocks, shared: Shared, events: NDArray[np.void], order: NDArray[np.int64]
) -> tuple[int, int]:
    """The most classes that these events' models know, and the most if every unknown label were another."""
    most_known = most_possible = unknown = 0
    slot = -1
    for position in order:
        event = events[position]
        if event.slot != slot:
            slot, unknown = event.slot, 0
        block, known, is_known = blocks[slot], 0, False
        if len(block):
            model = Model(block, shared.settings[0], shared.work[0])
            known, is_known = model.state.classes, find_class(model, event.label) != NO_CLASS
        unknown += event.label != NONE and not is_known
        most_known, most_possible = max(most_known, known), max(most_possible, known + unknown)
    return most_known, most_possible
