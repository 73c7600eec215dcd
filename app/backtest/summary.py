"""A result on the terminal. Everything is given to rich as `Text`, so that none of it is read as markup."""

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from driftline.app.backtest import wording
from driftline.app.backtest.result import Result

KEYS, ALERTS, CLASSES, MATRIX_CLASSES = 5, 10, 12, 6


def print_summary(result: Result, console: Console) -> None:
    """The tables, and last, where the eye ends, the verdict."""
    console.print(Text(f"Backtest of {wording.key_name(result.source)}", "bold"))
    console.print(Text(wording.extent(result)), soft_wrap=True)
    for table in (
        wording.classes_table(result, CLASSES),
        wording.confusion_table(result, MATRIX_CLASSES),
        *wording.key_tables(result, KEYS),
        wording.alerts_table(result, ALERTS),
        wording.models_table(result),
    ):
        if table.rows:
            console.print(Text(f"\n{table.title}", "bold"), _drawn(table))
    console.print()
    for note in wording.notes(result):
        console.print(Text(note, "yellow"), soft_wrap=True)
    console.print(
        Text(wording.verdict(result), "bold red" if result.unbeaten() else "bold green"), soft_wrap=True
    )


def _drawn(table: wording.Table) -> Table:
    columns = [
        Column(Text(heading), justify="left" if place in table.text_columns else "right", overflow="fold")
        for place, heading in enumerate(table.headings)
    ]
    drawn = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, header_style="dim", pad_edge=False)
    for row in table.rows:
        drawn.add_row(*map(Text, row))
    return drawn
