"""Programs that tests need beside Python, and the ports to run them on."""

import os
import shutil
import socket
import time
from contextlib import ExitStack

import pytest


def require(*programs):
    """Skip the test if one of these is not on PATH. Under CI nothing may be skipped, so fail there."""
    missing = [program for program in programs if shutil.which(program) is None]
    if missing:
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up(f"needs {' and '.join(missing)} on PATH; .ci/install-tools installs them on Debian")


def free_ports(count):
    """Distinct loopback ports on which nothing listens."""
    with ExitStack() as held:
        return [
            held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def wait_until(condition, seconds=60):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"{condition.__qualname__} was still false after {seconds} s")
        time.sleep(0.1)
    return value
