"""A cache whose hits run no Python code."""

from collections.abc import Callable
from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")

MAX_ENTRIES = 20_000
MAX_TEXT_LENGTH = 128


class Memo(dict[K, V]):
    """The results of a pure function, bounded in number and size. Map `__getitem__` over a column."""

    def __init__(self, function: Callable[[K], V]) -> None:
        self._function = function

    def __missing__(self, argument: K) -> V:
        result = self._function(argument)
        if len(self) >= MAX_ENTRIES:
            self.clear()
        if not isinstance(argument, str) or len(argument) <= MAX_TEXT_LENGTH:
            self[argument] = result
        return result
