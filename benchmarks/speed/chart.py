"""`python -m benchmarks.speed.chart RESULTS.jsonl CHART.svg` draws the service against its peers."""

import json
from pathlib import Path

import click
import matplotlib.pyplot as plt

from benchmarks.speed.figures import Figure
from benchmarks.speed.throughput import COMMANDS, OURS

PANELS = {"Numeric": "8 numeric features", "Categorical": "4 numeric and 4 categorical features"}
OUR_COLOUR, PEER_COLOUR = "#1f6fb2", "#a9b1ba"


@click.command(help=__doc__)
@click.argument("results", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("chart", type=click.Path(dir_okay=False, path_type=Path))
def main(results: Path, chart: Path) -> None:
    figures = [Figure(**json.loads(line)) for line in results.read_text().splitlines()]
    latest = {figure.name: figure.median for figure in figures}
    plt.rcParams["svg.fonttype"] = "none"
    page, panels = plt.subplots(
        2, figsize=(7.5, 3.6), sharex=True, height_ratios=(2, 1), layout="constrained"
    )
    for panel, (shape, title) in zip(panels, PANELS.items(), strict=True):
        rates = {name: rate for name in COMMANDS if (rate := latest.get(f"{shape}: {name}, events/s"))}
        colours = [OUR_COLOUR if name == OURS else PEER_COLOUR for name in rates]
        panel.bar_label(
            panel.barh(list(rates), list(rates.values()), color=colours), fmt="{:,.0f}", padding=3
        )
        panel.set_title(f"{title}, 1,000 keys: events a second on one core", loc="left", fontsize=10)
        panel.invert_yaxis()
        panel.margins(x=0.12)
        panel.xaxis.set_visible(False)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    page.savefig(chart)


if __name__ == "__main__":
    main()
