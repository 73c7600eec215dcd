"""Running the `driftline` command as a user does, and reading what it committed."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.programs import wait_until
from tests.support.topics import read_all

COMMAND = [sys.executable, "-m", "driftline.app"]
OUTPUTS = ("predictions", "drift", "alerts", "dead-letters")


def driftline(*args, check=True, env=None, stdin=None):
    """Run a command to its end."""
    done = subprocess.run(
        [*COMMAND, *map(str, args)],
        capture_output=True,
        text=True,
        timeout=300,
        input=stdin,
        env=os.environ | (env or {}),
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert not check or done.returncode == 0, done.stderr
    return done


class Running:
    """`driftline run` in the background. Leaving the context kills it if it still runs."""

    def __init__(self, *args):
        self._log = tempfile.NamedTemporaryFile("a+")  # noqa: SIM115
        self.process = subprocess.Popen([*COMMAND, "run", *map(str, args)], stderr=self._log)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        # Opened anew, since the process's writes move the position of the file that it shares with us.
        return Path(self._log.name).read_text()

    def lines(self, event):
        whole = self.log.split("\n")[:-1]
        return [
            line for text in whole if text.startswith("{") and (line := json.loads(text))["event"] == event
        ]

    def wait_for(self, event, condition=lambda line: True):
        """The first log line of this kind that meets the condition."""

        def found():
            running = self.process.poll() is None
            lines = list(filter(condition, self.lines(event)))
            assert lines or running, self.log
            return lines

        wait_until(found, 180)
        return found()[0]

    def finish(self, signal=None):
        """Wait for the end, after sending a signal if one is given. Returns the exit code."""
        if signal:
            self.process.send_signal(signal)
        code = self.process.wait(240)
        assert "Traceback" not in self.log, self.log
        return code


def records(address, topic):
    """A topic's committed records, parsed."""
    return [json.loads(message.value()) for message in read_all(address, topic)]
