"""DuckDB queries that turn each row of a file into the JSON that a producer would have sent."""

import json
from collections.abc import Collection

from duckdb.sqltypes import DuckDBPyType

from driftline.app.sources.layout import (
    ADORNED_NUMBER,
    ADORNMENT,
    COMMA_NUMBER,
    EITHER_NUMBER,
    POINT_NUMBER,
    Layout,
)

VERBATIM = "text"  # in place of a decimal mark
QUOTED_LINE_BREAK = "quoted new lines"  # as DuckDB's own error has it
JSON_NUMBER = r"-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?"
# As spreadsheets, R, pandas and database dumps write a missing value. "None" is too often a real category.
MISSING = r"|NA|N/A|n/a|<NA>|NULL|null|\\N|NaN|nan|-?inf|#N/A|#(?:DIV/0|VALUE|REF|NUM)!"

JSON_DOCUMENTS = """
SELECT encode(json::VARCHAR) FROM read_json_objects($path, format = 'auto', compression = $compression)"""

# Cells are typed one by one, as in JSON, so a column may change its type at any row.
# The usual cell, a plain number, costs a single match.
CELL_MACROS = rf"""
CREATE MACRO bare(cell) AS regexp_replace(cell, '^[\s\p{{Z}}]+|[\s\p{{Z}}]+$', '', 'g');
CREATE MACRO as_text(cell) AS CASE WHEN cell <> '' THEN to_json(cell)::VARCHAR ELSE 'null' END;
CREATE MACRO as_number(cell, digits) AS CASE
    WHEN regexp_full_match(digits, '{JSON_NUMBER}') THEN digits
    WHEN regexp_matches(digits, '^[-+]?0\d') THEN as_text(cell)
    ELSE to_json(digits::DOUBLE)::VARCHAR END;
CREATE MACRO with_point(cell) AS as_number(cell, replace(cell, ',', ''));
CREATE MACRO with_comma(cell) AS as_number(cell, replace(replace(cell, '.', ''), ',', '.'));
CREATE MACRO unadorned(cell) AS regexp_replace(cell, $re${ADORNMENT}$re$, '', 'g');
CREATE MACRO as_numeral(cell, mark, name) AS CASE
    WHEN regexp_full_match(cell, '{EITHER_NUMBER}') THEN CASE
        WHEN mark = ',' THEN with_comma(cell)
        WHEN mark = '.' OR contains(cell, '.') THEN with_point(cell)
        ELSE error(cell || ' in the column ' || name || ' may be a fraction or thousands; write it with a '
                   || 'decimal point or with no comma') END
    WHEN regexp_full_match(cell, '{POINT_NUMBER}|[-+]?\d+(?:[eE][-+]?\d+)?') THEN with_point(cell)
    WHEN mark <> '.' AND regexp_full_match(cell, '{COMMA_NUMBER}') THEN with_comma(cell)
    END;
CREATE MACRO as_json(cell, mark, name) AS CASE
    WHEN mark = '{VERBATIM}' THEN CASE
        WHEN regexp_full_match(cell, '[\w.-]+') THEN '"' || cell || '"' ELSE as_text(bare(cell)) END
    WHEN mark <> ',' AND regexp_full_match(cell, '{JSON_NUMBER}') THEN cell
    WHEN regexp_full_match(cell, '[A-Za-z][\w-]*')
        AND NOT regexp_full_match(cell, '{MISSING}|(?i)true|false') THEN '"' || cell || '"'
    ELSE list_transform([bare(cell)], lambda text: CASE
        WHEN text IS NULL OR regexp_full_match(text, '{MISSING}') THEN 'null'
        WHEN regexp_full_match(text, '(?i)true|false') THEN lower(text)
        WHEN NOT regexp_full_match(text, $re${ADORNED_NUMBER}$re$) THEN as_text(text)
        ELSE coalesce(list_transform([unadorned(text)], lambda digits: as_numeral(digits, mark, name))[1],
                      as_text(text)) END)[1] END;
"""


def delimited_query(
    layout: Layout, names: list[str], verbatim: Collection[str | None], *, strict: bool
) -> str:
    """Reads the file `$path` after its first `$done` rows. Cells of `verbatim` columns stay text.

    Rows may be ragged unless it is `strict`, but only then may a cell hold a line break.
    """
    width, delimiter = len(names), _literal(layout.delimiter)
    # DuckDB would drop the cells past the last column in silence, so one more column catches them.
    types = ", ".join(f"c{place}: 'VARCHAR'" for place in range(width + (not strict)))
    header = _literal(layout.delimiter.join(filter(None, layout.names)))
    document = _document(layout, names, verbatim)
    return rf"""
        WITH lines AS (
            SELECT *, concat_ws({delimiter}, *COLUMNS(*)) AS line
            FROM read_csv($path, compression = $compression, auto_detect = false, header = false,
                          skip = {layout.lines_before_data}, delim = {delimiter}, quote = '"', escape = '"',
                          columns = {{{types}}}, null_padding = {not strict}, strict_mode = {strict}))
        SELECT encode({document if strict else _unless_malformed(document, width)})
        FROM lines
        WHERE line <> {header} AND regexp_matches(line, '[^\s{layout.delimiter}]')
        OFFSET $done"""


def _unless_malformed(document: str, width: int) -> str:
    """What a lenient reading lets by: surplus cells, and an open quote that swallows the rest of the file."""
    return f"""CASE
        WHEN contains(line, chr(10)) THEN error('{QUOTED_LINE_BREAK}')
        WHEN trim(c{width}) <> '' THEN error(
            'a row has more cells than the header''s {width}; quote any cell that holds the separator: '
            || left(line, 120))
        ELSE {document} END"""


def _document(layout: Layout, names: list[str], verbatim: Collection[str | None]) -> str:
    """A row as a JSON object, less any column that has no name."""
    parts: list[str] = []
    for place, name in enumerate(names):
        if name:
            title = json.dumps(name, ensure_ascii=False)
            mark = VERBATIM if name in verbatim else layout.decimal_marks[place] or "?"
            parts.append(_literal(f"{',' if parts else '{'}{title}:"))
            parts.append(f"as_json(c{place}, '{mark}', {_literal(title)})")
    return f"concat({', '.join(parts)}, '}}')"


def parquet_query(types: list[DuckDBPyType], names: list[str]) -> str:
    """Reads the file `$path`, with its columns under these names."""
    members = ", ".join(
        f"{_literal(name)}: {_widened(f'#{place + 1}', kind)}"
        for place, (name, kind) in enumerate(zip(names, types, strict=True))
    )
    return (
        f"SELECT encode(to_json({{{members}}})::VARCHAR) FROM read_parquet($path, hive_partitioning = false)"
    )


def _widened(column: str, kind: DuckDBPyType) -> str:
    """By way of text, a 32-bit 0.1 stays 0.1, as in any other format, and not 0.10000000149."""
    if _with_floats_as(kind, "DOUBLE") == _with_floats_as(kind, "FLOAT"):
        return column
    return f"{column}::{_with_floats_as(kind, 'VARCHAR')}::{_with_floats_as(kind, 'DOUBLE')}"


def _with_floats_as(kind: DuckDBPyType, other: str) -> str:
    if kind.id not in ("list", "map", "struct"):
        return other if kind.id == "float" else str(kind)
    parts = {
        name.replace('"', '""'): _with_floats_as(child, other)
        for name, child in kind.children
        if isinstance(child, DuckDBPyType)
    }
    if kind.id == "struct":
        return "STRUCT(" + ", ".join(f'"{name}" {part}' for name, part in parts.items()) + ")"
    return f"MAP({parts['key']}, {parts['value']})" if kind.id == "map" else f"{parts['child']}[]"


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
