"""What decoding makes of a batch of messages. Each is an event, rejected, or skipped."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from driftline.app.messages import Key
from driftline.ensemble.events import Batch

Id = str | int | float | bool | None


class Rejection(NamedTuple):
    """An unusable message, bound for the dead letters."""

    row: int
    code: str
    """One of a few fixed words, fit for a metric's label."""
    reason: str
    """A sentence for a person."""


class Decoded(NamedTuple):
    """The events among some messages."""

    rows: NDArray[np.int64]
    """The message that each event came from."""
    keys: list[Key]
    ids: list[Id] | None
    """None unless the `id` setting is given."""
    batch: Batch
    """Complete but for each event's slot."""
    rejections: list[Rejection]
    skipped: int
    """Tombstones, deletes, and other messages that are rightly not events."""
