"""What goes into a batch call, and what comes out."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

NONE = 0
"""In place of a symbol: no label, no id, no category, no prediction."""

CELL = np.dtype(
    [
        ("name", "i8"),
        ("value", "f8"),  # not finite: missing
        ("category", "i8"),  # NONE for a number
    ]
)

EVENT = np.dtype(
    [
        ("slot", "i8"),  # the key's model
        ("first_cell", "i8"),
        ("end_cell", "i8"),
        ("label", "i8"),
        ("id", "i8"),
        ("offset", "i8"),
        ("time", "i8"),
    ]
)

# What became of an event. An orphan is a label whose event is not waiting, a repeat one already given.
PREDICTED, JOINED, ORPHAN, REPEAT = range(4)

RESULT = np.dtype(
    [
        ("prediction", "i8"),  # if JOINED, the one made when the event came, as are the next two
        ("confidence", "f8"),
        ("label_probability", "f8"),
        ("kind", "u1"),
        ("level", "u1"),  # before the label was learned
        ("repeated_id", "?"),  # predicted, but an earlier event with its id is the one that waits
    ],
    align=True,
)

LEVEL_CHANGE = np.dtype(
    [
        ("event", "i8"),
        ("previous", "i8"),
        ("level", "i8"),
        ("action", "i8"),
        ("members", "i8"),
        ("labelled", "i8"),
        ("global_mean", "f8"),
        ("block_mean", "f8"),
        ("deviation", "f8"),
    ]
)

EPISODE_CHANGE = np.dtype([("event", "i8"), ("change", "i8")])

SHARE = np.dtype([("label", "i8"), ("probability", "f8")])


class Batch(NamedTuple):
    """Events of many keys. Each has a run of cells, in any order, with no name twice."""

    events: NDArray[np.void]
    cells: NDArray[np.void]


def symbol_of(text: str) -> int:
    """The 64-bit number by which models know a name, category, class or id. It is never NONE."""
    return xxh3_64_intdigest(text.encode(errors="surrogatepass")) >> 1 or 1
