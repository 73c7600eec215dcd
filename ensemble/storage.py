"""Compiled access to a typed list of blocks. numba's own methods would compile anew in every process."""

import numpy as np
from numba import types
from numba.typed import List
from numpy.typing import NDArray

from driftline.detectors.compiling import entry_point
from driftline.ensemble.batch import Blocks
from driftline.ensemble.model import Block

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
