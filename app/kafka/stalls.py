"""Getting free of a client that has stalled.

If a broker goes down at the wrong moment, librdkafka (seen in 2.16) never ends a request to a group's
coordinator, whatever its timeout. Such a client is no more use, and even destroying it may block.
"""

import threading
from collections.abc import Callable
from concurrent.futures import Future

from confluent_kafka import KafkaError, KafkaException

STALL_SECONDS = 3.0  # past a call's own timeout


class StalledError(KafkaException):
    """A call has outlasted its own timeout."""

    def __init__(self) -> None:
        super().__init__(KafkaError(KafkaError._TIMED_OUT, "The client did not answer in time"))


def guarded(call: Callable[[float], None], timeout: float) -> None:
    """Make a call that may never return, on a thread that will not hold up the process's exit."""
    answer: Future[None] = Future()

    def run() -> None:
        try:
            answer.set_result(call(timeout))
        except BaseException as error:  # noqa: BLE001 - whoever waits gets it
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        answer.result(timeout + STALL_SECONDS)
    except TimeoutError:
        raise StalledError from None


def abandon(client: object) -> None:
    """Keep a client from ever being destroyed."""
    threading.Thread(target=lambda _: threading.Event().wait(), args=[client], daemon=True).start()
