"""How quickly the service and its peers drain a backlog."""

import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.deployment import Deployment, rates_over, service
from benchmarks.speed.figures import Figure, ratio
from benchmarks.speed.rig import Input, Rig
from benchmarks.speed.workloads import Workload

QUIX = "quixstreams==3.28.1"
QUIX_ENVIRONMENT = Path(__file__).parents[2] / ".cache" / "quix"
OURS, BARE_LOOP, RIVER_LOOP, QUIX_STREAMS = "Driftline", "(a) bare loop", "(b) River loop", "(c) Quix Streams"
LOOP = [sys.executable, "-m", "benchmarks.speed.peers.loop"]


@cache
def quix_python() -> str:
    """Quix Streams pins an older confluent-kafka than Driftline needs, so it is installed apart."""
    python = QUIX_ENVIRONMENT / "bin" / "python"
    subprocess.run([sys.executable, "-m", "venv", QUIX_ENVIRONMENT], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", QUIX, f"river=={version('river')}"], check=True)
    return str(python)


COMMANDS: dict[str, Callable[[Input], list[str]]] = {
    OURS: service,
    BARE_LOOP: lambda source: LOOP,
    RIVER_LOOP: lambda source: [*LOOP, "--learns", *(["--nested"] if source.workload.nested else [])],
    QUIX_STREAMS: lambda source: [quix_python(), "-m", "benchmarks.speed.peers.quix"],
}

SHAPES = {
    "1 key": Workload(events=1_000_000, keys=1, partitions=1),
    "10,000 skewed keys": Workload(events=1_000_000, keys=10_000, skewed=True),
    "5 features": Workload(events=1_000_000, features=5),
    "50 features": Workload(events=300_000, features=50),
    "500 features, 100 keys": Workload(events=40_000, keys=100, features=500),
    "Nested": Workload(events=1_000_000, nested=True),
    "20 classes": Workload(events=500_000, classes=20),
    "Avro": Workload(events=500_000, avro=True),
    "Late labels": Workload(events=500_000, late_labels=True),
}


class Rates(NamedTuple):
    """Events, for each run."""

    per_second: list[float]
    per_cpu_second: list[float]


def race(
    rig: Rig, workload: Workload, names: Sequence[str], repeats: int, workers: int = 1
) -> dict[str, Rates]:
    """Run the contenders in turn on one topic. The clock starts at the first prediction."""
    rates = {name: Rates([], []) for name in names}
    with rig.filled(workload) as source:
        for name in [*names] * repeats:
            with Deployment(rig, source, COMMANDS[name](source), workers) as deployment:
                deployment.watch(1)
                per_second, per_cpu_second = rates_over(deployment.watch(source.workload.events, rig.seconds))
            rates[name].per_second.append(per_second)
            rates[name].per_cpu_second.append(per_cpu_second)
    return rates


def rate_figures(shape: str, rates: dict[str, Rates]) -> Iterator[Figure]:
    for name, rate in rates.items():
        yield Figure(f"{shape}: {name}, events/s", rate.per_second)
        yield Figure(f"{shape}: {name}, events/CPU s", rate.per_cpu_second)


def full_load(rig: Rig) -> list[float]:
    if not rig.full_load:
        rig.full_load = race(rig, Workload(), [OURS], rig.repeats)[OURS].per_second
    return rig.full_load


def headline(rig: Rig) -> Iterator[Figure]:
    """8 numeric features and 1,000 keys, against all three peers."""
    rates = race(rig, Workload(), list(COMMANDS), rig.repeats)
    rig.full_load = rates[OURS].per_second
    yield from rate_figures("Numeric", rates)
    for peer, least in {BARE_LOOP: 0.6, RIVER_LOOP: 2, QUIX_STREAMS: 10}.items():
        yield ratio(f"Numeric: Driftline ÷ {peer}", rig.full_load, rates[peer].per_second, least)


def categorical(rig: Rig) -> Iterator[Figure]:
    """Four of the eight features are categories."""
    rates = race(rig, Workload(categorical=4), [OURS, RIVER_LOOP], rig.repeats)
    yield from rate_figures("Categorical", rates)
    yield ratio(
        f"Categorical: Driftline ÷ {RIVER_LOOP}", rates[OURS].per_second, rates[RIVER_LOOP].per_second, 10
    )


def many_keys(rig: Rig) -> Iterator[Figure]:
    """100,000 keys against 1,000."""
    rates = race(rig, Workload(keys=rig.scaled(100_000)), [OURS], rig.repeats)
    yield from rate_figures("100,000 keys", rates)
    yield ratio("100,000 keys ÷ 1,000 keys", rates[OURS].per_second, full_load(rig), 0.5)


def shapes(rig: Rig) -> Iterator[Figure]:
    """Other inputs, and two workers, once each."""
    for shape, workload in SHAPES.items():
        peer_can_read = not (workload.avro or workload.late_labels)
        yield from rate_figures(
            shape, race(rig, workload, [OURS, RIVER_LOOP] if peer_can_read else [OURS], 1)
        )
    yield from rate_figures("Two workers", race(rig, Workload(), [OURS], 1, workers=2))
