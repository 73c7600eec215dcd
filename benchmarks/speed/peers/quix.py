"""Three River trees for each key, kept exactly once in the state store of Quix Streams."""

import pickle
import tempfile
from typing import Any

from quixstreams import Application, State, message_context

from benchmarks.speed.peers.common import CONSUMER, PRODUCER, Event, new_trees, parser, predict_then_learn


def predict(event: Event, key: str, timestamp: int, _headers: Any, state: State) -> Event:
    label = event.pop("label")
    saved = state.get_bytes("trees")
    trees = pickle.loads(saved) if saved else new_trees(event)
    prediction, confidence = predict_then_learn(trees, event, label)
    state.set_bytes("trees", pickle.dumps(trees, pickle.HIGHEST_PROTOCOL))
    context = message_context()
    return {
        "key": key,
        "partition": context.partition,
        "offset": context.offset,
        "timestamp": timestamp,
        "prediction": prediction,
        "confidence": confidence,
        "label": label,
    }


def serve(brokers: str, topic: str, name: str) -> None:
    application = Application(
        brokers,
        consumer_group=name,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        state_dir=tempfile.mkdtemp(),
        consumer_extra_config=CONSUMER,
        producer_extra_config=PRODUCER,
        loglevel="WARNING",
    )
    events = application.dataframe(application.topic(topic, key_deserializer="str"))
    predictions = application.topic(f"{name}.predictions", key_serializer="str")
    events.apply(predict, stateful=True, metadata=True).to_topic(predictions)
    application.run()


if __name__ == "__main__":
    given = parser().parse_args()
    serve(given.brokers, given.input, given.name)
