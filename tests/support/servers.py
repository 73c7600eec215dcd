"""Long-running programs for a test: Driftline, Alertmanager, Prometheus, and a webhook's receiver."""

import json
import subprocess
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import httpx

from tests.support.programs import require, wait_until


@contextmanager
def running(command, log, ready_url=None, **options):
    """A process that writes to the file `log`, and is killed at the end."""
    with log.open("a") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)

    def ready():
        assert process.poll() is None, log.read_text()
        try:
            return httpx.get(ready_url).is_success
        except httpx.TransportError:
            return False

    try:
        if ready_url:
            wait_until(ready, 300)
        yield process
    finally:
        process.kill()
        process.wait()


def alertmanager(directory, port, config):
    require("prometheus-alertmanager")
    command = [
        "prometheus-alertmanager",
        f"--config.file={config}",
        f"--storage.path={directory / 'alertmanager'}",
        f"--web.listen-address=127.0.0.1:{port}",
        "--cluster.listen-address=",
    ]
    return running(command, directory / "alertmanager.log", f"http://127.0.0.1:{port}/-/ready")


def active_alerts(port):
    return httpx.get(f"http://127.0.0.1:{port}/api/v2/alerts").json()


def prometheus(directory, port, config):
    require("prometheus")
    command = [
        "prometheus",
        f"--config.file={config}",
        f"--storage.tsdb.path={directory / 'prometheus'}",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    return running(command, directory / "prometheus.log", f"http://127.0.0.1:{port}/-/ready")


class Receiver(HTTPServer):
    """Answers posts with `status`, and keeps the JSON bodies that it accepted and refused."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Recording)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.status = 200
        self.accepted, self.refused = [], []
        Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Recording(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.status
        (self.server.accepted if status == 200 else self.server.refused).append(body)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(self.path.encode())  # as many servers do in their error pages

    def log_message(self, *_):
        pass
