"""What a section reports."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from benchmarks.tables import number, verdict

COLUMNS = ("What", "Median", "Range", "Target", "")


class Figure(NamedTuple):
    """One value for each run, and the bound that their median should keep, if any."""

    name: str
    values: Sequence[float]
    least: float | None = None
    most: float | None = None

    @property
    def median(self) -> float:
        return median(self.values)

    def cells(self) -> list[str]:
        spread = f"{number(min(self.values))} to {number(max(self.values))}" if len(self.values) > 1 else ""
        return [self.name, number(self.median), spread, *verdict(self.median, self.least, self.most)]


def ratio(name: str, ours: Sequence[float], theirs: Sequence[float], least: float | None = None) -> Figure:
    return Figure(name, [median(ours) / median(theirs)], least)
