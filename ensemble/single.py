"""One compiled ensemble, fed an event at a time. Every buffer is reused, since the call is the main cost."""

from collections.abc import Callable
from functools import lru_cache
from struct import Struct
from typing import Any

import numba
import numpy as np

from driftline.ensemble.batch import Outputs, Shared, run_batch
from driftline.ensemble.events import CELL, EPISODE_CHANGE, EVENT, LEVEL_CHANGE, NONE, RESULT, SHARE, Batch
from driftline.ensemble.features import Features, NameSymbols, add_cells
from driftline.ensemble.model import Block
from driftline.ensemble.settings import EnsembleSettings
from driftline.ensemble.storage import get_block, no_blocks, put_block
from driftline.ensemble.validation import validate
from driftline.ensemble.workspace import WORK, pack_settings

END_CELL, LABEL = (EVENT.names.index(name) for name in ("end_cell", "label"))  # type: ignore[union-attr]


@lru_cache(maxsize=256)
def _cell_packer(cells: int) -> Callable[..., None]:
    return Struct("qdq" * cells).pack_into


class SingleEnsemble:
    """Knows classes by their symbols. It pickles as its block."""

    def __init__(
        self, settings: EnsembleSettings, seed: int, block: bytes = b"", names: NameSymbols | None = None
    ) -> None:
        self._settings, self._seed, self._names = settings, seed, names or NameSymbols()
        own_block = np.frombuffer(block, np.uint8).copy()
        validate(own_block, settings)
        self._blocks, self._evidence = no_blocks(), no_blocks()
        put_block(self._blocks, np.zeros(1, np.int64), own_block)
        self._shared = Shared(pack_settings(settings), np.zeros(1, WORK), np.array([seed], np.int64))
        self._cell_bytes = bytearray(CELL.itemsize)
        self._batch = Batch(np.zeros(1, EVENT), np.frombuffer(self._cell_bytes, CELL))
        self._order = np.zeros(1, np.int64)
        self._out = Outputs(
            np.zeros(1, RESULT),
            np.zeros((1, 0), SHARE),
            np.zeros(1, LEVEL_CHANGE),
            np.zeros(1, EPISODE_CHANGE),
        )
        self._event = self._batch.events.view(np.int64).data
        self._prediction = self._out.results["prediction"].data
        self._verdict = self._shared.work["verdict"][0]
        # Naming the machine code once saves numba from working out the arguments' types at every call.
        arguments = self._blocks, self._evidence, self._shared, self._batch, self._order, self._out
        self._run_batch = run_batch.compile(tuple(map(numba.typeof, arguments)))  # type: ignore[attr-defined]

    def __reduce__(self) -> tuple[Any, ...]:
        return SingleEnsemble, (self._settings, self._seed, self.block.tobytes(), self._names)

    @property
    def block(self) -> Block:
        """The model as bytes: not a copy."""
        return get_block(self._blocks, 0)

    def predict(self, features: Features) -> int:
        """The likeliest class, or NONE."""
        self.learn(features, NONE)
        return self._prediction[0]

    def probabilities(self, classes: int) -> list[float]:
        """Those of the latest prediction, in the order in which the classes were met."""
        return self._verdict[:classes].tolist()  # type: ignore[no-any-return]

    def learn(self, features: Features, label: int) -> None:
        """Predict an event, then learn it unless its label is NONE."""
        words: list[float] = []
        add_cells(words, features, self._names)
        cells = len(words) // 3
        if cells > len(self._batch.cells):
            self._cell_bytes = bytearray(2 * cells * CELL.itemsize)
            self._batch = self._batch._replace(cells=np.frombuffer(self._cell_bytes, CELL))
        _cell_packer(cells)(self._cell_bytes, 0, *words)
        self._event[END_CELL], self._event[LABEL] = cells, label
        _, episode_changes = self._run_batch(
            self._blocks, self._evidence, self._shared, self._batch, self._order, self._out
        )
        if episode_changes:
            self._evidence = no_blocks()
