"""What kernels share besides the model: the settings, and scratch space for the event in hand."""

from dataclasses import asdict

import numpy as np
from numpy.typing import NDArray

from driftline.ensemble.layout import DIMENSIONS, FIRST_MEMBER
from driftline.ensemble.limits import MAX_CLASSES, MAX_FIELDS, MAX_MEMBERS, MAX_WINDOW
from driftline.ensemble.settings import EnsembleSettings

SCALING_SAMPLE = 24
NEIGHBOURS = 8

SETTINGS = np.dtype(
    [
        ("members", "i8"),
        ("extra_members", "i8"),
        ("block_errors", "i8"),
        ("window", "i8"),
        ("eager", "i8"),
        ("stacked", "i8"),
        ("linear_leaves", "i8"),
        ("grace", "f8"),
        ("patience", "f8"),
        ("split_delta", "f8"),
        ("tie_thresholds", "f8", MAX_MEMBERS),
        ("learning_rates", "f8", MAX_MEMBERS),
        ("false_alerts_per_million", "f8"),
        ("max_waiting", "i8"),
        ("label_wait_ms", "i8"),
        ("tune", "f8", 32),
    ]
)

# How often each cap was met, and how many waiting events were given up.
COUNTERS = (
    "capped_features",
    "capped_categories",
    "capped_classes",
    "capped_splits",
    "capped_blocks",
    "capped_waiting",
    "expired_waiting",
)

WORK = np.dtype(
    [
        *((name, "i8") for name in COUNTERS),
        ("room", "i8", DIMENSIONS),  # what the model should grow to
        # The event in hand: its value in each field (NaN if missing, a column if a category),
        ("label", "i8"),
        ("values", "f8", MAX_FIELDS),
        # and those present as the leaves read them.
        ("present", "i8"),
        ("input_energy", "f8"),
        ("column", "u4", MAX_FIELDS),
        ("reading", "f8", MAX_FIELDS),
        ("input", "f8", MAX_FIELDS),
        # What each voter made of it.
        ("leaf", "u4", MAX_MEMBERS),
        ("shares", "f8", (MAX_MEMBERS, MAX_CLASSES + 2)),
        ("opinions", "f8", (FIRST_MEMBER + MAX_MEMBERS, MAX_CLASSES + 2)),
        ("verdict", "f8", MAX_CLASSES),
        ("neighbour_count", "i8"),
        ("neighbours", "u4", NEIGHBOURS),
        ("distances", "f4", MAX_WINDOW),
        ("ranks", "u4", MAX_WINDOW),
        # Short-lived.
        ("hit", "f8", MAX_FIELDS),
        ("miss", "f8", MAX_FIELDS),
        ("left", "f8", MAX_CLASSES),
        ("right", "f8", MAX_CLASSES),
        ("sample", "f8", SCALING_SAMPLE),
    ],
    align=True,
)


def pack_settings(settings: EnsembleSettings) -> NDArray[np.void]:
    """The settings as kernels read them: an array of one `SETTINGS` record."""
    packed = np.zeros(1, SETTINGS)
    for name, value in asdict(settings).items():
        packed[name] = np.resize(value, packed[name].shape)
    return packed
