"""MOA's classifiers, from CapyMOA's jar, run by MOA's own Java loop."""

import json
import tempfile
import time
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.scenarios import Stream

TREE = "-l trees.HoeffdingTree"
ENSEMBLES = {
    "AUE": "meta.AccuracyUpdatedEnsemble -n 10 -c 500",
    "AWE": f"meta.AccuracyWeightedEnsemble {TREE} -n 10 -c 500",
    "Learn++.NSE": f"meta.LearnNSE {TREE} -p 500 -e 10 -s AGE",
    "LevBag": f"meta.LeveragingBag {TREE} -s 10",
    "OzaBag": f"meta.OzaBag {TREE} -s 10",
    "LimAtt": "meta.LimAttClassifier -n 1",
    "MOA ARF": "meta.AdaptiveRandomForest -s 10",
}
BAGGING_OF_THREE = f"meta.OzaBag {TREE} -s 3"


def run_moa(description: str, stream: Stream, seed: int = 0) -> tuple[NDArray[np.int64], float]:
    """Test, then train, on each event. Gives the predictions and the loop's CPU seconds."""
    learner = _java("moa.options.ClassOption").cliStringToObject(
        description, _java("moa.classifiers.Classifier"), None
    )
    source = _in_memory(stream)
    learner.setRandomSeed(seed + 1)
    learner.prepareForUse()
    learner.setModelContext(source.getHeader())
    evaluator = _java("moa.evaluation.BasicClassificationPerformanceEvaluator")()
    evaluator.prepareForUse()
    started = time.thread_time()
    result = _java("moa.evaluation.EfficientEvaluationLoops").PrequentialEvaluation(
        source, learner, evaluator, None, -1, len(stream.labels), False, True
    )
    seconds = time.thread_time() - started
    # One string crosses from Java far more quickly than a list of boxed integers.
    return np.array(json.loads(str(result.predictions))), seconds


def _java(name: str) -> Any:
    import_module("capymoa")  # Starts the JVM, so it waits until a result is not in the cache.
    return import_module("jpype").JClass(name)


def _in_memory(stream: Stream) -> Any:
    """The stream as parsed MOA instances, so that no timing includes reading them."""
    width = stream.features.shape[1]
    classes = ",".join(map(str, range(stream.labels.max() + 1)))
    columns = [f"@attribute x{column} numeric" for column in range(width)]
    header = "\n".join(["@relation stream", *columns, f"@attribute label {{{classes}}}", "@data"])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "stream.arff")
        np.savetxt(path, np.column_stack(stream), "%.10g", ",", header=header, comments="")
        file = _java("moa.streams.ArffFileStream")(str(path), -1)
        instances = _java("com.yahoo.labs.samoa.instances.Instances")(file.getHeader(), 0)
        while file.hasMoreInstances():
            instances.add(file.nextInstance().getData())
    return _java("moa.streams.CachedInstancesStream")(instances)
