"""Alerts on standard output."""

from collections.abc import Sequence

import click

from driftline.app.delivery.alert import Alert
from driftline.app.delivery.destination import Destination
from driftline.app.delivery.notice import notice


class Terminal(Destination):
    name = "terminal"
    quiet_seconds = 1.0

    def __init__(self, pipeline: str) -> None:
        self._pipeline = pipeline

    def deliver(self, alerts: Sequence[Alert]) -> None:
        if alerts:
            heading, lines = notice(self._pipeline, alerts).split("\n", 1)
            click.echo(f"{click.style(heading, bold=True)}\n{lines}\n")
