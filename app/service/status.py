"""What a running worker says about itself, to logs, metrics and health checks."""

from collections import Counter
from dataclasses import dataclass, field

EVENT_FATES = ("predicted", "joined", "orphan", "repeat")  # in the order of a result's kind
FATES = (*EVENT_FATES, "skipped", "dead_letter")
LATENCY_BUCKETS = (0.05, 0.1, 0.15, 0.2, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0, 600.0, float("inf"))


@dataclass
class Totals:
    """Counts since the worker started. They include work whose transaction is still to commit."""

    messages: Counter[str] = field(default_factory=Counter)
    """By each of `FATES`."""
    dead_letters: Counter[str] = field(default_factory=Counter)
    """By code."""
    level_changes: Counter[str] = field(default_factory=Counter)
    """By the level entered."""
    limits: Counter[str] = field(default_factory=Counter)
    """Caps met, and what expired: the ensemble's counters, repeated_ids and expired_keys."""
    labelled: int = 0
    correct: int = 0
    alerts: int = 0
    commits: int = 0
    aborts: int = 0
    prediction_bytes: int = 0
    snapshot_bytes: int = 0
    latency_counts: list[int] = field(default_factory=lambda: [0] * len(LATENCY_BUCKETS))
    """Messages by the seconds from their timestamp to their commit; one count a bucket, not cumulative."""
    latency_sum: float = 0.0


@dataclass(frozen=True)
class Status:
    """A copy, made about once a second, that other threads may read."""

    totals: Totals = field(default_factory=Totals)
    heartbeat: float | None = None
    """time.monotonic() when the loop last turned, restoring or waiting for Kafka included; None before it starts."""
    joined: bool = False
    """Whether the group has given this worker an assignment, even an empty one."""
    partitions: int = 0
    restoring: int = 0
    """How many of the partitions are not yet producing."""
    restore_remaining: int = 0
    """Offsets of snapshots and of input that they have still to read."""
    lag: int = 0
    replay_backlog: int = 0
    """Offsets that a recovery would replay."""
    keys: int = 0
    levels: dict[str, int] = field(default_factory=dict)
    """Keys at each EDIST2 level."""
    open_episodes: int = 0
    memory_bytes: int = 0
    memory_limit_bytes: int = 0
