"""A cache whose hits run no Python code."""

from collections.abc import Callable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")

MAX_ENTRIES = 20_000
LONGEST_TEXT = 128


class Memo(dict[K, V]):
    """The results of a pure function, bounded in number and size. Map `__getitem__` over a column."""

    def __init__(self, function: Callable[[K], V], longest_text: int = LONGEST_TEXT) -> None:
        self._function, self._longest_text = function, longest_text

    def __missing__(self, argument: K) -> V:
        result = self._function(argument)
        if len(self) >= MAX_ENTRIES:
            self.clear()
        if not isinstance(argument, str) or len(argument) <= self._longest_text:
            self[argument] = result
        return result
