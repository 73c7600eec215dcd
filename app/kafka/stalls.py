"""Getting free of a client that has stalled.

librdkafka (seen in 2.16) can go on sending a group coordinator's requests to a broker that it has discarded.
They then time out for ever, or never end at all. Such a client is no more use, and destroying it may block.

Re-bootstrapping brings this on, so producers and admin clients do without. That has a rarer stall of its own:
a cluster that is coming back up lists no brokers for a moment, and leaves them with no address to try. Either
way their calls time out, and they are replaced. Consumers, which would only fall silent, do re-bootstrap.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future

from confluent_kafka import KafkaError, KafkaException

STALL_SECONDS = 3.0  # past a call's own timeout
LINGER_SECONDS = 60.0  # by when no other thread still holds an abandoned client


class StalledError(KafkaException):
    """A call has outlasted its own timeout."""

    def __init__(self) -> None:
        super().__init__(KafkaError(KafkaError._TIMED_OUT, "The client did not answer in time"))


def guarded(call: Callable[[float], None], timeout: float) -> None:
    """Make a call that may never return, on a thread that will not hold up the process's exit."""
    answer: Future[None] = Future()

    def run() -> None:
        try:
            call(timeout)
            answer.set_result(None)
        except BaseException as error:  # noqa: BLE001 - whoever waits gets it
            answer.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    try:
        answer.result(timeout + STALL_SECONDS)
    except TimeoutError:
        raise StalledError from None


def abandon(client: object, linger: float = LINGER_SECONDS) -> None:
    """Let a client be destroyed later, on a thread that nobody waits for."""
    threading.Thread(target=lambda _: time.sleep(linger), args=[client], daemon=True).start()
