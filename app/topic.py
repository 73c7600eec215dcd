"""A topic's identity."""

from typing import NamedTuple


class Topic(NamedTuple):
    """A topic's id changes when it is deleted and made again."""

    id: str
    partitions: int
