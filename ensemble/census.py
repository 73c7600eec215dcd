"""Counting models by their state."""

import numpy as np
from numpy.typing import NDArray

from driftline.detectors.compiling import entry_point
from driftline.detectors.edist2 import DRIFT
from driftline.ensemble.batch import Blocks, Shared
from driftline.ensemble.model import Model

FIRING = DRIFT + 1


@entry_point
def take_census(blocks: Blocks, shared: Shared, counts: NDArray[np.int64]) -> None:
    """Count the models at each level, and at `FIRING` those with an open episode."""
    for slot in range(len(blocks)):
        if len(blocks[slot]):
            model = Model(blocks[slot], shared.settings[0], shared.work[0])
            counts[model.detector.level] += 1
            counts[FIRING] += model.alarm.firing != 0
