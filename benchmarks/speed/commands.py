"""Whole commands: starting, idling and backtesting."""

import csv
import time
from collections.abc import Iterator
from itertools import cycle

from benchmarks.speed.deployment import DRIFTLINE, Deployment, seconds_to_run, service
from benchmarks.speed.figures import Figure
from benchmarks.speed.rig import Rig
from benchmarks.speed.workloads import Workload

SETTLE_SECONDS = 2
FEW_EVENTS = Workload(events=10_000)


def start(rig: Rig) -> Iterator[Figure]:
    """The time to `--help` and to the first prediction, then what an idle service costs."""
    yield Figure("--help, s", [seconds_to_run([DRIFTLINE, "--help"]) for _ in range(rig.repeats)], most=0.5)
    first_predictions = []
    with rig.filled(FEW_EVENTS) as source:
        for _ in range(rig.repeats):
            with Deployment(rig, source, service(source)) as deployment:
                first_predictions.append(deployment.watch(1)[-1].seconds)
        yield Figure("Launch to first prediction, s", first_predictions, most=3)

        with Deployment(rig, source, service(source)) as deployment:
            deployment.watch(source.workload.events)
            time.sleep(SETTLE_SECONDS)
            before = deployment.sample()
            time.sleep(rig.seconds)
            after = deployment.sample()
    busy = (after.cpu_seconds - before.cpu_seconds) / (after.seconds - before.seconds)
    yield Figure("Idle service, % of a core", [100 * busy], most=2)


def cold_start(rig: Rig) -> Iterator[Figure]:
    """The first prediction when no kernel has been compiled yet."""
    empty_cache = ["env", f"NUMBA_CACHE_DIR={rig.directory / 'numba'}"]
    with (
        rig.filled(FEW_EVENTS) as source,
        Deployment(rig, source, empty_cache + service(source)) as deployment,
    ):
        yield Figure("Launch to first prediction, compiling, s", [deployment.watch(1)[-1].seconds], most=45)


def backtest(rig: Rig) -> Iterator[Figure]:
    """The headline workload as a CSV file."""
    events = rig.scaled(Workload().events)
    whole, start_up = (_backtest_seconds(rig, Workload(events=count)) for count in (events, 100))
    yield Figure("File backtest, whole command, events/s", [events / seconds for seconds in whole])
    rates = [events / (seconds - min(start_up)) for seconds in whole]
    yield Figure("File backtest, less start-up, events/s", rates, least=300_000)


def _backtest_seconds(rig: Rig, workload: Workload) -> list[float]:
    path, pool = rig.directory / "events.csv", workload.pool()
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["key", *pool[0]])
        writer.writerows(
            [key.decode(), *event.values()] for key, event in zip(workload.key_order(), cycle(pool))
        )
    return [seconds_to_run([DRIFTLINE, "backtest", str(path), "--key", "key"]) for _ in range(rig.repeats)]
