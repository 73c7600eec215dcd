"""The range of each number in a model's block, as a table that one compiled loop checks.

The ranges are far wider than learning reaches, and narrow enough that no arithmetic on them overflows.
"""

from collections.abc import Iterator

import numpy as np

from driftline.detectors.alarm import CUSUMS
from driftline.detectors.compiling import allocating
from driftline.detectors.edist2 import DRIFT
from driftline.ensemble.blocks import ITEM_SIZES, SHAPES
from driftline.ensemble.layout import DIMENSIONS, REGIONS
from driftline.ensemble.limits import MAX_FIELDS
from driftline.ensemble.model import ALIGNMENT, Block

COUNT, SHARE, SCORE = (0, 2.0**60), (0, 1.001), (-1e20, 1e20)
BY_TYPE = {"float64": (-1e110, 1e110), "float32": SCORE, "int64": COUNT}
FLOAT64, FLOAT32, INT64 = range(3)
BY_NAME = {
    ("detector", "level"): (0, DRIFT),
    ("detector", "block_variance"): (0, 1e40),
    ("detector", "warning_variance"): (0, 1e40),
    ("detector", "global_variance"): (0, 1e40),
    ("alarm", "leader"): (0, CUSUMS - 1),
    ("alarm", "baseline"): SHARE,
    ("alarm", "usual_errors"): COUNT,
    ("alarm", "usual_events"): COUNT,
    ("voters", "weight"): SCORE,
    ("voters", "energy"): COUNT,
    ("classes", "error"): SHARE,
    ("classes", "usual_error"): SHARE,
    ("fields", "relevance"): (0, 2 * MAX_FIELDS),
    ("fields", "inverse_scale"): (0, 1e31),
    ("leaves", "seen"): COUNT,
    ("tallies", "seen"): COUNT,
    ("tallies", "inherited"): COUNT,
    ("moments", "count"): COUNT,
    **{("moments", name): (-1e38, 1e38) for name in ("mean", "low", "high")},
    ("moments", "squares"): (-1e250, 1e250),
    ("ticket_verdicts", ""): SHARE,
    ("ticket_opinions", ""): (-1e6, 1e6),
}
UNBOUNDED_FIELDS = {"symbol", "id", "offset", "time", "start_offset", "start_time"}
REGIONS_WITH_GAPS = {"window", "reference", "ticket_values"}  # NaN is a missing value there

RULE = np.dtype([("region", "i8"), ("place", "i8"), ("type", "i8"), ("low", "f8"), ("high", "f8")])


def _rules() -> Iterator[tuple[int, int, int, float, float]]:
    for position, (region, (dtype, _)) in enumerate(REGIONS.items()):
        for name, (part, offset, *_) in (dtype.fields or {"": (dtype, 0)}).items():
            number = part.base
            if number.name in BY_TYPE and name not in UNBOUNDED_FIELDS and region not in REGIONS_WITH_GAPS:
                low, high = BY_NAME.get((region, name), BY_TYPE[number.name])
                for start in range(offset, offset + part.itemsize, number.itemsize):
                    yield position, start, list(BY_TYPE).index(number.name), low, high


RULES = np.array(list(_rules()), RULE)


@allocating
def numbers_are_in_range(block: Block) -> bool:
    """Whether a block with a sound header keeps every rule, in its spare room too."""
    header = block.view(np.uint32)
    doubles, singles, integers = block.view(np.float64), block.view(np.float32), block.view(np.int64)
    for rule in RULES:
        region, items = rule.region, 1
        for axis in range(3):
            items *= header[SHAPES[region, axis]]
        start = np.int64(header[DIMENSIONS + region]) * ALIGNMENT + rule.place
        for item in range(items):
            byte = start + item * ITEM_SIZES[region]
            if rule.type == FLOAT32:
                number = np.float64(singles[byte >> 2])
            else:
                number = doubles[byte >> 3] if rule.type == FLOAT64 else np.float64(integers[byte >> 3])
            if not rule.low <= number <= rule.high:
                return False
    return True
