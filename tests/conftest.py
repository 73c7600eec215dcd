import os

import pytest

from tests.support.broker import Broker
from tests.support.programs import require

# numba reads this when it is first imported. Without it, a kernel's wrong index goes unnoticed.
os.environ.setdefault("NUMBA_BOUNDSCHECK", "1")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """One Apache Kafka for the whole run. A test that stops or kills a broker starts its own."""
    require("java", "mvn")
    with Broker(tmp_path_factory.mktemp("kafka")) as running:
        yield running
