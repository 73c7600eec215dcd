"""Coming back after SIGKILL."""

from collections.abc import Iterator
from dataclasses import replace

from benchmarks.speed.deployment import Deployment, rates_over, service
from benchmarks.speed.figures import Figure
from benchmarks.speed.rig import Input, Rig
from benchmarks.speed.workloads import Workload
from tests.support.topics import read_all

# A stable id aborts the killed worker's transaction at once, and takes over its partitions with no wait.
SAME_WORKER = ("--instance-id", "worker")
FURTHER_EVENTS = 100_000


def recovery(rig: Rig) -> Iterator[Figure]:
    """One partition, after histories of several lengths: do time and size follow the keys?"""
    for keys, each in ((1_000, 300), (10_000, 30), (10_000, 300), (10_000, 900)):
        name = f"{keys:,} keys of {each} events"
        with rig.filled(Workload(events=keys * each, keys=rig.scaled(keys), partitions=1)) as source:
            deployment = Deployment(rig, source, service(source, *SAME_WORKER))
            with deployment:
                deployment.watch(source.workload.events)
            yield from _restart(rig, source, deployment, name, most=10)
            yield Figure(f"{name}: compacted snapshots, MB", [_compacted_bytes(rig, deployment.name) / 1e6])


def million(rig: Rig) -> Iterator[Figure]:
    """A million keys of 20 events each."""
    with rig.filled(Workload(events=20_000_000, keys=rig.scaled(1_000_000))) as source:
        deployment = Deployment(rig, source, service(source, *SAME_WORKER))
        with deployment:
            deployment.watch(1)
            samples = deployment.watch(source.workload.events)
        yield Figure("1,000,000 keys: events/s", rates_over(samples)[:1])
        yield Figure(
            "1,000,000 keys: peak resident, GB", [max(s.resident_bytes for s in samples) / 1e9], most=6
        )
        yield from _restart(rig, source, deployment, "1,000,000 keys", most=120)


def _restart(rig: Rig, source: Input, deployment: Deployment, name: str, most: float) -> Iterator[Figure]:
    """Start a killed worker again, with further events waiting for it."""
    rig.send(source.topic, replace(source.workload, events=FURTHER_EVENTS).messages())
    written = deployment.predictions()
    with deployment:
        caught_up = deployment.watch(written + FURTHER_EVENTS)[-1].seconds
    restored = max(line["seconds"] for line in deployment.logged("restored"))
    yield Figure(f"{name}: assigned to restored, s", [restored], most=most)
    yield Figure(f"{name}: launch to {FURTHER_EVENTS:,} further predictions, s", [caught_up])


def _compacted_bytes(rig: Rig, name: str) -> int:
    """What compaction leaves: the latest record of each key."""
    sizes = {
        record.key(): len(record.value() or b"") for record in read_all(rig.brokers, f"{name}.snapshots")
    }
    return sum(len(key) + size for key, size in sizes.items() if size)
