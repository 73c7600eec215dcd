"""Taking events out of what Kafka Connect, Debezium and CloudEvents wrap them in."""

import base64
from collections.abc import Callable
from typing import Any

from driftline.app.decoding.connect import ConnectPayloads, decimal
from driftline.app.decoding.parsing import Document, parse_json
from driftline.app.decoding.verdicts import UnusableError

Unwrap = Callable[[Document], Document | None]
"""Gives None for a message that is rightly not an event."""

WRITES = ("c", "u")
# A snapshot read (r) does not say whether an earlier snapshot gave the same row, so none is learned.
NOT_EVENTS = ("r", "d", "t", "m")
UNCHANGED_LARGE_VALUE = "__debezium_unavailable_value"

NOT_DEBEZIUM = UnusableError("envelope", "The value is not a Debezium change event: check --envelope.")
NO_CONTENT = UnusableError("envelope", "The envelope holds no object.")


def unwrapper(envelope: str) -> Unwrap | None:
    """The function for an `envelope` setting."""
    payloads = ConnectPayloads()
    unwrappers: dict[str, Unwrap] = {
        "connect": lambda document: _connect_row(payloads.of(document)),
        "debezium": lambda document: _debezium_row(payloads.of(document)),
        "cloudevents": _cloud_event_data,
    }
    return unwrappers.get(envelope)


def envelope_of(document: Document) -> str:
    """The `envelope` setting that a document calls for."""
    wrapped = ConnectPayloads.is_wrapped(document)
    inner = document["payload"] if wrapped else document
    if (
        isinstance(inner, dict)
        and inner.get("op") in WRITES + NOT_EVENTS
        and inner.keys() & {"before", "after"}
    ):
        return "debezium"
    if wrapped:
        return "connect"
    return "cloudevents" if "specversion" in document else "none"


def _connect_row(payload: Any) -> Document | None:
    """Debezium's flattening transform marks a delete with `__deleted`."""
    row = None if payload is None else _object_in(payload)
    return None if row is None or row.pop("__deleted", None) in ("true", True) else row


def _debezium_row(payload: Any) -> Document | None:
    if payload is None:
        return None
    operation = payload.get("op") if isinstance(payload, dict) else None
    if operation in NOT_EVENTS:
        return None
    if operation not in WRITES:
        raise NOT_DEBEZIUM
    row = _object_in(payload.get("after"))
    for name, value in row.items():
        if type(value) is dict and value.keys() == {"scale", "value"} and isinstance(value["value"], str):
            row[name] = decimal(value["value"], value["scale"])
        elif value == UNCHANGED_LARGE_VALUE:
            row[name] = None
    return row


def _cloud_event_data(document: Document) -> Document:
    """In binary mode the attributes are headers, and the value is the data already."""
    if "specversion" not in document:
        return document
    if "data_base64" not in document:
        return _object_in(document.get("data"))
    try:
        return _object_in(base64.b64decode(document["data_base64"]))
    except (ValueError, TypeError):
        raise NO_CONTENT from None


def _object_in(content: Any) -> Document:
    """Some producers, such as Debezium for MongoDB, put the object in as JSON text."""
    if isinstance(content, str | bytes):
        content = parse_json(content.encode() if isinstance(content, str) else content)
    if not isinstance(content, dict):
        raise NO_CONTENT
    return content
