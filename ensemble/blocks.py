"""Making a model's block, and moving it into one with other room."""

import numpy as np
from numpy.typing import NDArray

from driftline.detectors.compiling import allocating, inlined, kernel
from driftline.ensemble.layout import DIMENSIONS, HEADER_WORDS, ONE, REGIONS
from driftline.ensemble.model import ALIGNMENT, Block

Room = NDArray[np.int64]

REGION_COUNT = len(REGIONS)
ITEM_SIZES = np.array([region.dtype.itemsize for region in REGIONS.values()])
# Every region as three dimensions, so that one loop serves them all.
SHAPES = np.array([(ONE, ONE, ONE, *region.dimensions)[-3:] for region in REGIONS.values()])
FIRST_START = -(-4 * HEADER_WORDS // ALIGNMENT)


@inlined
def _region_length(room: Room, region: int) -> int:
    items = room[SHAPES[region, 0]] * room[SHAPES[region, 1]] * room[SHAPES[region, 2]]
    return int((items * ITEM_SIZES[region] + ALIGNMENT - 1) // ALIGNMENT)


@kernel
def block_size(room: Room) -> int:
    """The bytes in a block with this room."""
    end = FIRST_START
    for region in range(REGION_COUNT):
        end += _region_length(room, region)
    return end * ALIGNMENT


@kernel
def write_header(header: NDArray[np.uint32], room: Room) -> None:
    """Lay the regions out for this room."""
    for dimension in range(DIMENSIONS):
        header[dimension] = room[dimension]
    start = FIRST_START
    for region in range(REGION_COUNT):
        header[DIMENSIONS + region] = start
        start += _region_length(room, region)


@allocating
def new_block(room: Room) -> Block:
    """A block of zeros with this room."""
    block = np.zeros(block_size(room), np.uint8)
    write_header(block.view(np.uint32), room)
    return block


@allocating
def resized(block: Block, room: Room) -> Block:
    """A new block with this room, holding as much of each region as fits. Indexes need rebuilding."""
    target = new_block(room)
    old, new = block.view(np.uint32), target.view(np.uint32)
    for region in range(REGION_COUNT):
        planes, rows, items = SHAPES[region, 0], SHAPES[region, 1], SHAPES[region, 2]
        old_row, new_row = old[items] * ITEM_SIZES[region], new[items] * ITEM_SIZES[region]
        old_start, new_start = old[DIMENSIONS + region] * ALIGNMENT, new[DIMENSIONS + region] * ALIGNMENT
        for plane in range(np.int64(min(old[planes], new[planes]))):
            for row in range(np.int64(min(old[rows], new[rows]))):
                source = block[old_start + (plane * old[rows] + row) * old_row :]
                destination = target[new_start + (plane * new[rows] + row) * new_row :]
                for byte in range(min(old_row, new_row)):
                    destination[byte] = source[byte]
    return target
