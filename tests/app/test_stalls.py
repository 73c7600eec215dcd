"""The client's stalls depend on a race that a test cannot bring about, so these stand in calls that never end."""

import threading
from concurrent.futures import Future

import pytest

from driftline.app.kafka.clients import Clients
from driftline.app.kafka.stalls import StalledError, guarded
from driftline.app.settings import Settings


def test_a_guarded_call_gives_its_own_error_or_stalls():
    with pytest.raises(ZeroDivisionError):
        guarded(lambda timeout: 1 / timeout, 0)
    with pytest.raises(StalledError):
        guarded(lambda _: threading.Event().wait(), 0)


def test_a_stalled_admin_client_is_replaced(broker):
    clients = Clients(Settings(brokers=broker.address, input="absent"))
    stalled = clients.admin
    unanswered = Future()
    unanswered.set_exception(TimeoutError())
    with pytest.raises(StalledError):
        clients.wait_for(unanswered)
    assert clients.admin is not stalled
    assert clients.topic("absent") is None
