"""Recorded input, from a file or a range of a topic, as the batches that a partition task takes."""

from driftline.app.sources.files import file_batches
from driftline.app.sources.topics import topic_batches

__all__ = ["file_batches", "topic_batches"]
