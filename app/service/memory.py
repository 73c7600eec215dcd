"""Stopping with a reason before the system kills the process for its memory."""

from pathlib import Path

import psutil

from driftline.app.errors import DriftlineError

CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))
USABLE_SHARE = 0.9


class Memory:
    """This process's resident memory, against the given limit or most of what there is."""

    def __init__(self, limit_mb: int | None) -> None:
        self._process = psutil.Process()
        self.limit = limit_mb << 20 if limit_mb else int(USABLE_SHARE * _available())

    def used(self) -> int:
        """Bytes resident now."""
        return int(self._process.memory_info().rss)

    def check(self) -> None:
        """Raise if the limit is passed."""
        if self.used() > self.limit:
            raise DriftlineError(
                f"The worker has reached its memory limit of {self.limit >> 20:,} MB, and nothing is lost: give "
                "it more (--memory-limit-mb), add workers, or let idle keys expire with --key-ttl."
            )


def _available() -> int:
    limits = [path.read_text().strip() for path in CONTAINER_LIMITS if path.exists()]
    return min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit.isdecimal())])
