"""Finds the table in a delimited file: its separator, its header, and how its numbers are written.

DuckDB's own sniffer takes a title padded with separators for the header, and knows no digit grouping.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from driftline.app.errors import DriftlineError

DELIMITERS = "\t;,|"  # on a tie the earlier wins, since commas also stand inside numbers
SAMPLE_ROWS = 500

# Numbers whose decimal mark is beyond doubt. 1,234 and 1.234 are in neither.
POINT_NUMBER = r"[-+]?(?:\d{1,3}(?:,\d{3})+\.\d+|\d{1,3}(?:,\d{3}){2,}|\d*\.\d+)(?:[eE][-+]?\d+)?"
COMMA_NUMBER = r"[-+]?(?:\d{1,3}(?:\.\d{3})+,\d+|\d*,\d+)(?:[eE][-+]?\d+)?"
EITHER_NUMBER = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"
# A spreadsheet saves a number as it shows it: $1,200.50 or 1 200,50 €.
ADORNMENT = "[$€£¥'’ \u00a0\u202f]"
ADORNED_NUMBER = (
    rf"[-+]?(?:[$€£¥] ?)?-?(?:\d{{1,3}}(?:{ADORNMENT}\d{{3}})+)?[\d.,]*(?:[eE][-+]?\d+|{ADORNMENT}?[$€£¥])?"
)


class Layout(NamedTuple):
    """How to read a delimited file."""

    delimiter: str
    lines_before_data: int
    names: list[str]
    decimal_marks: list[str | None]
    """Each column's, or None where the sample does not tell."""


class _Row(NamedTuple):
    last_line: int
    cells: list[str]


def find_layout(head: str, label: str) -> Layout:
    """The layout of the file that starts with these whole lines."""
    readings = {delimiter: _rows(head, delimiter) for delimiter in DELIMITERS}
    delimiter = max(DELIMITERS, key=lambda candidate: _fit(readings[candidate], label))
    rows = readings[delimiter]
    if not rows:
        raise DriftlineError("it holds no rows")
    position = _header_position(rows, label)
    header, data = rows[position], [row.cells for row in rows[position + 1 :]]
    _check_names(header, label)
    marks = [_mark(row[column] for row in data if column < len(row)) for column in range(len(header.cells))]
    found = set(marks) - {None}
    usual = found.pop() if len(found) == 1 else None
    return Layout(delimiter, header.last_line, header.cells, [mark or usual for mark in marks])


def _rows(head: str, delimiter: str) -> list[_Row]:
    csv.field_size_limit(max(csv.field_size_limit(), len(head)))
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows = []
    for cells in reader:
        stripped = [cell.strip() for cell in cells]
        if any(stripped):
            rows.append(_Row(reader.line_num, stripped))
        if len(rows) == SAMPLE_ROWS:
            break
    return rows


def _fit(rows: list[_Row], label: str) -> tuple[bool, bool, float, int]:
    """Best is a separator that sets the label apart, and gives the header and the rows one width."""
    if not rows:
        return False, False, 0, 0
    position = _header_position(rows, label)
    header = rows[position].cells
    alike = sum(len(row.cells) == len(header) for row in rows[position:])
    return len(header) > 1, _has_name(header, label), alike / len(rows), len(header)


def _header_position(rows: list[_Row], label: str) -> int:
    """The first row that is mostly filled, unlike a title; one with the label's name is preferred."""
    width = Counter(len(row.cells) for row in rows).most_common(1)[0][0]
    filled = [place for place, row in enumerate(rows) if 2 * sum(map(bool, row.cells)) > width]
    named = (place for place in filled[:10] if _has_name(rows[place].cells, label))
    return next(named, filled[0] if filled else 0)


def _has_name(cells: list[str], name: str) -> bool:
    return name.casefold() in map(str.casefold, cells)


def _check_names(header: _Row, label: str) -> None:
    names = [name for name in header.cells if name]
    if 2 * sum(bool(re.fullmatch(r"[-+]?[\d.,]+", name)) for name in names) > len(names) and not _has_name(
        names, label
    ):
        raise DriftlineError(f"line {header.last_line} holds numbers, not column names; add a header row")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise DriftlineError(f"{count} columns are named {name!r}; give each its own name")


def _mark(cells: Iterable[str]) -> str | None:
    numerals = (re.sub(ADORNMENT, "", cell) for cell in set(cells) if re.fullmatch(ADORNED_NUMBER, cell))
    telling = [numeral for numeral in numerals if not re.fullmatch(EITHER_NUMBER, numeral)]
    points = sum(bool(re.fullmatch(POINT_NUMBER, cell)) for cell in telling)
    commas = sum(bool(re.fullmatch(COMMA_NUMBER, cell)) for cell in telling)
    return None if points == commas else "." if points > commas else ","
