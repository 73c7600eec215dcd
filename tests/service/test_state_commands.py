import json

import pytest

from driftline.app import load_model
from tests.support.traffic import traffic

EVENTS = list(traffic(3000, keys=40, junk=0, flip_every=10_000))


def test_list_show_and_export_give_the_models_as_last_committed(deploy, tmp_path):
    deployment = deploy(2).produce([*EVENTS, (None, EVENTS[0][1]), (b"\x1b[2J", EVENTS[0][1])])
    deployment.kill_when_caught_up()

    assert sum(model["events"] for model in deployment.models()) == 3002
    assert "\x1b" not in deployment.state("list").stdout
    assert "1 seen" in deployment.state("show", "null").stdout
    shown = deployment.state("show", "key-0").stdout
    assert f"{sum(key == b'key-0' for key, _ in EVENTS):,} seen" in shown
    assert all(word in shown for word in ('"high"', "Accuracy", "where.y", "Member 3"))
    assert "no model for the key 'nobody'" in deployment.state("show", "nobody", check=False).stderr

    deployment.state("export", "key-0", tmp_path / "model")
    model = load_model(tmp_path / "model")
    probes = [
        {name: value for name, value in json.loads(event).items() if name != "label"}
        for _, event in EVENTS[:50]
    ]
    deployment.produce((b"key-0", json.dumps(probe).encode()) for probe in probes).run(
        "--instance-id", "only"
    )
    answers = [record for record in deployment.records("predictions") if record["label"] is None]
    assert [model.predict_one(probe) for probe in probes] == [answer["prediction"] for answer in answers]
    confidences = [max(model.predict_proba_one(probe).values()) for probe in probes]
    assert confidences == pytest.approx([answer["confidence"] for answer in answers], abs=1e-4)
    flat = {"x": probes[0]["x"], **{f"where.{name}": value for name, value in probes[0]["where"].items()}}
    assert model.to_river().predict_proba_one(flat) == pytest.approx(model.predict_proba_one(probes[0]))


def test_reset_shows_its_plan_and_acts_only_when_confirmed_and_stopped(deploy):
    deployment = deploy().produce(EVENTS)
    with deployment.start() as service:
        deployment.wait_until_caught_up()
        assert "is live" in deployment.state("reset", "--to", "earliest", "--yes", check=False).stderr
        assert service.finish(15) == 0

    declined = deployment.state("reset", "--to", "2500", stdin="n\n", check=False)
    assert "delete every model, and go on from offset 2500" in declined.stdout
    assert (declined.returncode, deployment.committed()) == (1, 3000)

    deployment.state("reset", "--to", "2500", stdin="y\n")
    deployment.run("--preset", "default")
    assert sum(model["events"] for model in deployment.models()) == 500

    deployment.state("reset", "--to", "2001-01-01T00:00", "--keep-models", "--yes")
    deployment.run()
    assert sum(model["events"] for model in deployment.models()) == 3500
