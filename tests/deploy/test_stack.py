"""The compose file's own commands and configuration, run on loopback without containers."""

import random
import re
import shutil
import uuid
from contextlib import ExitStack

import httpx
import pytest

from driftline.app.demo.feed import payment
from tests.deploy.files import DEPLOY, PANELS, RULES, SERVICES
from tests.support.programs import free_ports, wait_until
from tests.support.servers import active_alerts, alertmanager, prometheus, running
from tests.support.service import COMMAND
from tests.support.topics import create_topic, produce


class Stack:
    def __init__(self, broker, directory):
        self.directory, self.topic = directory, f"events-{uuid.uuid4().hex[:8]}"
        self.service, self.prometheus, self.alertmanager = free_ports(3)
        self.replacements = {
            "kafka:19092": broker.address,
            "events": self.topic,
            "0.0.0.0:8080": f"127.0.0.1:{self.service}",
            "driftline:8080": f"127.0.0.1:{self.service}",
            "alertmanager:9093": f"127.0.0.1:{self.alertmanager}",
            "5s": "1s",
        }

    def local(self, text):
        return re.sub("|".join(map(re.escape, self.replacements)), lambda at: self.replacements[at[0]], text)

    def run(self, name, ready_url=None):
        command = [*COMMAND, *map(self.local, SERVICES[name]["command"])]
        return running(command, self.directory / f"{name}.log", ready_url)

    def prometheus_config(self):
        shutil.copy(DEPLOY / "prometheus" / "rules.yml", self.directory)
        config = self.directory / "prometheus.yml"
        config.write_text(self.local((DEPLOY / "prometheus" / "prometheus.yml").read_text()))
        return config

    def ask(self, path, **parameters):
        answer = httpx.get(f"http://127.0.0.1:{self.prometheus}/api/v1/{path}", params=parameters).json()
        assert answer["status"] == "success", (parameters, answer)
        return answer["data"]

    def values(self, query):
        query = query.replace("$job", "driftline").replace("$__rate_interval", "1m")
        values = [series["value"][1] for series in self.ask("query", query=query)["result"]]
        return [float(value) for value in values if value != "NaN"]


@pytest.fixture(scope="module")
def stack(broker, tmp_path_factory):
    stack = Stack(broker, tmp_path_factory.mktemp("stack"))
    create_topic(broker.address, 3, name=stack.topic)
    produce(broker.address, stack.topic, [("unusable", b"{")])
    with ExitStack() as started:
        routes = DEPLOY / "prometheus" / "alertmanager.yml"
        started.enter_context(alertmanager(stack.directory, stack.alertmanager, routes))
        started.enter_context(prometheus(stack.directory, stack.prometheus, stack.prometheus_config()))
        started.enter_context(stack.run("driftline", f"http://127.0.0.1:{stack.service}/readyz"))
        started.enter_context(stack.run("producer"))
        started.enter_context(stack.run("alerts"))
        wait_until(lambda: stack.values("rate(driftline_correct_total[1m]) > 0"), 300)
        yield stack


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_every_query_of_the_dashboard_has_data(stack, panel):
    for target in panel["targets"]:
        assert wait_until(lambda query=target["expr"]: stack.values(query), 20)


def test_every_rule_runs_on_metrics_that_exist(stack):
    def evaluated():
        rules = stack.ask("rules")["groups"][0]["rules"]
        return all(rule["health"] != "unknown" for rule in rules) and rules

    assert [rule["health"] for rule in wait_until(evaluated)] == ["ok"] * len(RULES)
    series = {name for rule in RULES for name in re.findall(r"driftline_\w+(?:\{.*?\})?", rule["expr"])}
    assert [name for name in series if not stack.values(name)] == []


def test_a_drift_reaches_alertmanager(stack, broker):
    # The producer's own first change is minutes away.
    rng = random.Random(0)
    produce(broker.address, stack.topic, [("porto", payment(rng, changed=n >= 3000)) for n in range(3100)])
    [alert] = wait_until(
        lambda: [a for a in active_alerts(stack.alertmanager) if a["labels"].get("key") == "porto"]
    )
    assert alert["labels"]["alertname"] == "DriftlineModelDrift"
    assert alert["labels"]["pipeline"] == f"driftline.{stack.topic}"
    assert alert["annotations"]["cause"] == "labels_changed"
    assert wait_until(lambda: stack.values("driftline_open_episodes > 0"))
