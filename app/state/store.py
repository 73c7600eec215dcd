"""How snapshots lie in a partition of the snapshots topic, each in as many chunks as its size needs."""

import struct
from collections.abc import Iterator

from driftline.app.messages import Key, Messages

MANIFEST_KEY = b"manifest"
CHUNK = struct.Struct(">cI?")  # a tag, the chunk's number, and whether the model's key is null
CHUNK_TAG = b"k"

StoredRecord = tuple[bytes, bytes | None]


def chunk_key(key: Key, chunk: int) -> bytes:
    """The record key of one chunk of a model's snapshot."""
    return CHUNK.pack(CHUNK_TAG, chunk, key is None) + (key or b"")


def chunk_records(key: Key, stored: bytes, size: int, old_chunks: int) -> list[StoredRecord]:
    """A snapshot's chunks, then tombstones for any further ones that its predecessor had."""
    chunks: list[bytes | None] = [stored[start : start + size] for start in range(0, len(stored), size)]
    chunks += [None] * (old_chunks - len(chunks))
    return [(chunk_key(key, number), chunk) for number, chunk in enumerate(chunks)]


class Store:
    """The latest value of each record in one partition of the snapshots topic."""

    def __init__(self) -> None:
        self.records: dict[Key, bytes] = {}

    def add(self, messages: Messages) -> None:
        """Take in the next records."""
        for key, value in zip(messages.keys, messages.values, strict=True):
            if value is None:
                self.records.pop(key, None)
            else:
                self.records[key] = value

    def take_snapshots(self) -> Iterator[tuple[Key, list[bytes]]]:
        """Remove each model's chunks in turn, so that memory is freed as models are loaded."""
        first = CHUNK.pack(CHUNK_TAG, 0, False)[:-1]
        for record_key in [key for key in self.records if key and key.startswith(first)]:
            key = None if record_key == chunk_key(None, 0) else record_key[CHUNK.size :]
            chunks: list[bytes] = []
            while (chunk := self.records.pop(chunk_key(key, len(chunks)), None)) is not None:
                chunks.append(chunk)
            if chunks:
                yield key, chunks
