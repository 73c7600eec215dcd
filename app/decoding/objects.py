"""A batch of JSON objects, in either of the two forms that parsing gives."""

from collections import deque
from collections.abc import Iterable
from functools import cached_property
from itertools import chain, repeat
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Document = dict[str, Any]


class Objects(Protocol):
    """Fields can be taken out by name, and then the rest read in order."""

    def __len__(self) -> int: ...

    def get(self, name: str) -> list[Any]:
        """Each object's value under this name, or None."""

    def pop(self, name: str) -> list[Any]:
        """The same, removing it."""

    def sizes(self) -> NDArray[np.int64]:
        """How many fields each object has."""

    def names(self) -> list[str]:
        """The name of every field of every object."""

    def names_repeated(self, first: int) -> list[str] | None:
        """The first so many of `names`, if the others only repeat them."""

    def values(self) -> list[Any]:
        """The value for each of `names`."""


class Documents:
    """Objects of any shapes. Implements `Objects`."""

    def __init__(self, documents: list[Document]) -> None:
        self._documents = documents

    def __len__(self) -> int:
        return len(self._documents)

    def get(self, name: str) -> list[Any]:
        return list(map(dict.get, self._documents, repeat(name)))

    def pop(self, name: str) -> list[Any]:
        return list(map(dict.pop, self._documents, repeat(name), repeat(None)))

    def sizes(self) -> NDArray[np.int64]:
        return np.fromiter(map(len, self._documents), np.int64, len(self))

    def names(self) -> list[str]:
        return self._names

    def names_repeated(self, first: int) -> list[str] | None:
        period = self._names[:first]
        return period if period * (len(self._names) // max(first, 1)) == self._names else None

    def values(self) -> list[Any]:
        return list(chain.from_iterable(map(dict.values, self._documents)))

    def empty(self, positions: list[int]) -> None:
        """Remove all fields of these objects."""
        for position in positions:
            self._documents[position] = {}

    @cached_property
    def _names(self) -> list[str]:
        return list(chain.from_iterable(self._documents))


class Table:
    """Objects that all have the same names, which are then read and kept only once. Implements `Objects`."""

    def __init__(self, names: tuple[str, ...], rows: Iterable[tuple[Any, ...]]) -> None:
        self._names, self._values = list(names), list[Any]()
        deque(map(self._values.extend, rows), maxlen=0)
        self._count = len(self._values) // len(names)

    def __len__(self) -> int:
        return self._count

    def get(self, name: str) -> list[Any]:
        return self._values[self._column(name)] if name in self._names else [None] * len(self)

    def pop(self, name: str) -> list[Any]:
        found = self.get(name)
        if name in self._names:
            del self._values[self._column(name)]
            self._names.remove(name)
        return found

    def sizes(self) -> NDArray[np.int64]:
        return np.full(len(self), len(self._names))

    def names(self) -> list[str]:
        return self._names * len(self)

    def names_repeated(self, first: int) -> list[str] | None:
        return self._names if first == len(self._names) else None

    def values(self) -> list[Any]:
        return self._values

    def _column(self, name: str) -> slice:
        return slice(self._names.index(name), None, len(self._names))
