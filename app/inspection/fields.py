"""The sample's values, gathered by dotted path."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from driftline.app.decoding.features import by_index
from driftline.app.decoding.limits import MAX_PATH_LENGTH
from driftline.app.decoding.objects import Document
from driftline.app.decoding.scalars import Scalar, as_float, number_in, plain_text
from driftline.app.inspection.sample import Row

NEARLY_ALL = 0.9


class Field:
    """One path's values, by row. Missing ones are left out."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.texts: dict[int, str] = {}
        self.numbers: dict[int, float] = {}
        self.is_array = False

    def add(self, row: int, value: Scalar | list[Any]) -> None:
        """Take a row's value, as the decoder would read it."""
        if isinstance(value, list):
            self.is_array, self.texts[row] = True, "[…]"
        elif value is not None:
            number = number_in(value) if isinstance(value, str) else as_float(value)
            if number is None or math.isfinite(number):
                self.texts[row] = plain_text(value)
            if number is not None and math.isfinite(number):
                self.numbers[row] = number

    @cached_property
    def counts(self) -> Counter[str]:
        """How often each value occurs."""
        return Counter(self.texts.values())

    @cached_property
    def kind(self) -> str:
        """The type, in a word."""
        if self.is_array or not self.texts:
            return "array" if self.is_array else "empty"
        if self.counts.keys() <= {"true", "false"}:
            return "boolean"
        if len(self.numbers) < len(self.texts):
            return "mixed" if self.numbers else "text"
        return "integer" if all(map(float.is_integer, self.numbers.values())) else "number"

    @property
    def variety(self) -> float:
        """Distinct values for each value: 1 if none repeats."""
        return len(self.counts) / max(len(self.texts), 1)

    @cached_property
    def words(self) -> list[str]:
        """The words of the path, as in `order.userId`."""
        return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", self.path)] or [""]

    @property
    def is_named_as_id(self) -> bool:
        """Whether the name says that this identifies something."""
        return self.words[-1] in ("id", "uuid", "guid")


def gather(rows: list[Row], entered: set[str]) -> dict[str, Field]:
    """The fields in order of appearance. Arrays are entered only on the way to one of these paths."""
    fields: dict[str, Field] = {}
    for number, row in enumerate(rows):
        for path, value in _leaves(row.document, "", entered):
            if path not in fields:
                fields[path] = Field(path)
            fields[path].add(number, value)
    return fields


def _leaves(document: Document, prefix: str, entered: set[str]) -> Iterator[tuple[str, Any]]:
    for name, value in document.items():
        if len(prefix) + len(name) > MAX_PATH_LENGTH:
            continue
        path = prefix + name
        if isinstance(value, list) and any(wanted.startswith(path + ".") for wanted in entered):
            value = by_index(value)
        if isinstance(value, dict):
            yield from _leaves(value, path + ".", entered)
        else:
            yield path, value
