"""A real Apache Kafka on loopback, with one broker. `python -m tests.support.broker` runs one until Ctrl-C."""

import fcntl
import hashlib
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from confluent_kafka import Producer

from tests.support.programs import free_ports, wait_until

POM = Path(__file__).with_name("pom.xml")
CLUSTER_ID = "ZHJpZnRsaW5lLXRlc3RzIQ"
START_SECONDS = 180
JVM_FLAGS = ["-Xmx768m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"]

ONE_BROKER = {
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAIN",
    "listener.security.protocol.map": "PLAIN:PLAINTEXT,SASL:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",
    "listener.name.sasl.sasl.enabled.mechanisms": "PLAIN",
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "auto.create.topics.enable": "false",
    "num.network.threads": 1,
    "num.io.threads": 3,
}

QUICK = {
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "group.consumer.min.session.timeout.ms": 1000,
    "group.consumer.session.timeout.ms": 6000,
    "group.consumer.min.heartbeat.interval.ms": 100,
    "group.consumer.heartbeat.interval.ms": 500,
    # A killed broker is fenced when its session ends.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
    "log.cleaner.backoff.ms": 500,
    "log.cleaner.min.cleanable.ratio": 0.01,
    "log.cleaner.dedupe.buffer.size": 16 * 2**20,
    # Tests stamp events with dates long past, which must not expire.
    "log.retention.ms": -1,
}


@cache
def classpath():
    """Kafka's jars, which Maven fetches once for each version of the POM."""
    digest = hashlib.sha256(POM.read_bytes()).hexdigest()[:12]
    jars = Path.home() / ".cache" / "driftline" / f"kafka-{digest}"
    jars.mkdir(parents=True, exist_ok=True)
    with (jars / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (jars / "complete").exists():
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={jars}"]
            subprocess.run(["mvn", "--batch-mode", "--quiet", "--file", POM, *goal], check=True)
            (jars / "complete").touch()
    return str(jars / "*")


def java(java_class, *args):
    return ["java", *JVM_FLAGS, "-cp", classpath(), java_class, *map(str, args)]


def tool(java_class, *args):
    """Run one of Kafka's own programs, and return its standard output."""
    run = subprocess.run(java(java_class, *args), capture_output=True, text=True, timeout=START_SECONDS)
    if run.returncode:
        raise RuntimeError(f"{java_class} failed:\n{run.stdout}{run.stderr}")
    return run.stdout


class Node:
    """One of Kafka's servers, with its data and its log in a folder of its own."""

    def __init__(self, directory, properties):
        directory.mkdir(parents=True)
        self._log, self._properties = directory / "log", directory / "server.properties"
        properties = properties | {"log.dirs": directory / "data"}
        self._properties.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        tool("kafka.tools.StorageTool", "format", "--cluster-id", CLUSTER_ID, "-c", self._properties)

    def start(self):
        with self._log.open("a") as log:
            self.process = subprocess.Popen(java("kafka.Kafka", self._properties), stdout=log, stderr=log)

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return self._log.read_text()


class Broker:
    """Keeps its data and its ports from one `start` to the next. `overrides` are broker properties.

    The controller is a process apart, which fences a killed broker before it starts again. A node that
    is both would come back as the leader and only then be fenced, and so lose transactions' markers.
    """

    sasl_user = "driftline"
    sasl_password = "correct-horse-battery"

    def __init__(self, directory, port=None, overrides=None):
        self.directory = Path(directory)
        spare_port, sasl_port, controller_port = free_ports(3)
        self.port = port or spare_port
        self.address = f"127.0.0.1:{self.port}"
        self.sasl_address = f"127.0.0.1:{sasl_port}"
        controller = f"127.0.0.1:{controller_port}"
        common = ONE_BROKER | QUICK | {"controller.quorum.voters": f"0@{controller}"} | (overrides or {})
        own = {"node.id": 0, "process.roles": "controller", "listeners": f"CONTROLLER://{controller}"}
        self._controller = Node(self.directory / "controller", common | own)
        self._node = Node(self.directory / "broker", common | self._own_properties())

    def __enter__(self):
        self._controller.start()
        try:
            self.start()
        except BaseException:
            self._controller.kill()
            raise
        return self

    def __exit__(self, *_):
        self._node.kill()
        self._controller.kill()

    def start(self):
        """Return once the broker serves transactions."""
        # Were the port taken, whoever listens there would pass for this broker.
        socket.create_server(("127.0.0.1", self.port)).close()
        self._node.start()
        try:
            wait_until(self._listens, START_SECONDS)
            probe = {"bootstrap.servers": self.address, "transactional.id": "broker-probe", "log_level": 0}
            Producer(probe).init_transactions(START_SECONDS)
        except BaseException:
            self._node.kill()
            raise

    def stop(self):
        """Shut down in good order."""
        self._node.process.terminate()
        self.wait()

    def kill(self):
        """Return once the broker's session has ended."""
        self._node.kill()
        time.sleep(QUICK["broker.session.timeout.ms"] / 1000)

    def wait(self):
        self._node.process.wait()

    def unregister(self):
        """Until its next start the broker lists no brokers, as it does for a moment while stopping."""
        tool("org.apache.kafka.tools.ClusterTool", "unregister", "-b", self.address, "--id", 1)

    @property
    def lost_markers(self):
        """Whether Kafka has taken leaderless partitions for deleted, and left a transaction open in them."""
        return "likely deleted already and hence can be skipped" in self._node.log

    def _listens(self):
        if self._node.process.poll() is not None:
            raise RuntimeError(f"Kafka did not start:\n{self._node.log[-4000:]}")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def _own_properties(self):
        listeners = f"PLAIN://{self.address},SASL://{self.sasl_address}"
        return {
            "node.id": 1,
            "process.roles": "broker",
            "listeners": listeners,
            "advertised.listeners": listeners,
            "listener.name.sasl.plain.sasl.jaas.config": (
                "org.apache.kafka.common.security.plain.PlainLoginModule required "
                f'user_{self.sasl_user}="{self.sasl_password}";'
            ),
        }


def main():
    print("Starting Apache Kafka. The first start downloads it with Maven.", flush=True)
    with (
        suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory() as directory,
        Broker(directory, 9092) as broker,
    ):
        print(f"Kafka listens on {broker.address}. Ctrl-C stops it and deletes its data.", flush=True)
        broker.wait()


if __name__ == "__main__":
    main()
