"""River's feature dictionaries as cells, with the symbols that the service would give them."""

from collections.abc import Hashable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from driftline.ensemble.events import NONE, symbol_of
from driftline.ensemble.limits import MAX_FIELDS, MAX_READING

Features = Mapping[Any, Any]


class NameSymbols(dict[Hashable, int]):
    """The symbols of feature names. Those that are not text are all kept, as their reprs may not last."""

    def __missing__(self, name: Hashable) -> int:
        symbol = symbol_of(name if isinstance(name, str) else f"\0{name!r}")
        if len(self) < 2 * MAX_FIELDS or not isinstance(name, str):
            self[name] = symbol
        return symbol


def add_cells(words: list[float], features: Features, symbols: NameSymbols) -> None:
    """Append the name, value and category of each feature."""
    for name, value in features.items():
        if type(value) is float:
            words += symbols[name], value, NONE
        elif isinstance(value, str):
            words += symbols[name], 0.0, symbol_of(value)
        elif isinstance(value, int):
            words += symbols[name], min(max(value, -MAX_READING), MAX_READING), NONE
        elif isinstance(value, float | np.bool_ | Decimal | Real):
            words += symbols[name], float(value), NONE
        elif isinstance(value, Mapping | list | np.ndarray):
            parts = value.items() if isinstance(value, Mapping) else enumerate(value)
            add_cells(words, {f"{name}.{key}": part for key, part in parts}, symbols)
        elif value is not None:
            words += symbols[name], 0.0, symbol_of(str(value))
