"""One key's ensemble of trees: predicting the event in hand, and learning from its label."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from numba.extending import overload_method

from driftline.detectors.compiling import KERNEL_OPTIONS, inlined, kernel
from driftline.ensemble import policy, tree, voting, window
from driftline.ensemble.layout import LAST_LABEL, NO_CLASS
from driftline.ensemble.leaves import likeliest
from driftline.ensemble.model import Model, ModelType
from driftline.ensemble.neighbours import find_neighbours, learn_relevance, neighbours_opine
from driftline.ensemble.scaling import prepare_inputs


@kernel
def begin(model: Model, seed: int) -> None:
    """Make a blank block a model that has seen nothing."""
    model.policy.random = seed & ((1 << 48) - 1)
    for seat in range(model.settings.members):
        policy.admit(model, seat)
    if model.settings.stacked:
        voting.seat_other_voters(model)


@kernel
def predict(model: Model) -> int:
    """The likeliest class of the event in hand, or NO_CLASS. The probabilities are in `work.verdict`."""
    prepare_inputs(model)
    classes = model.state.classes
    if classes == 0:
        return NO_CLASS
    consult_members(model)
    voting.gather_opinions(model, classes)
    if model.settings.stacked:
        find_neighbours(model)
        neighbours_opine(model)
        _last_label_opines(model)
    voting.decide(model, classes)
    return likeliest(model.work.verdict, classes)


@kernel
def consult_members(model: Model) -> None:
    """Have each member answer the event in hand."""
    for seat in range(len(model.members)):
        if model.members[seat].active:
            tree.consult(model, seat)


@inlined
def _last_label_opines(model: Model) -> None:
    """Labels often come in runs."""
    opinions = model.work.opinions
    for label in range(model.state.classes):
        opinions[LAST_LABEL, label] = 0.0
    opinions[LAST_LABEL, model.answers[window.row_at(model, 0)].label] = 1.0


@kernel
def learn(model: Model, wrong: bool, classes_at_verdict: int) -> int:
    """Learn that the event in hand, just predicted, is of class `work.label`. Returns the policy's action."""
    work, settings = model.work, model.settings
    if settings.stacked and work.label < classes_at_verdict:
        voting.learn_trust(model, classes_at_verdict, work.label, model.state.labelled)
        learn_relevance(model)
    if settings.eager:
        for seat in range(len(model.members)):
            if model.members[seat].active:
                tree.train(model, seat, 1.0)
    model.state.correct += not wrong
    window.remember(model, wrong)
    return policy.react(model, wrong)


def _method(function: Callable[..., None]) -> None:
    """Make a function a method of compiled models, so that they are the policy's `Ensemble`."""

    @wraps(function)  # numba binds the arguments by this function's signature
    def choose(*_: Any) -> Callable[..., None]:
        return function

    overload_method(ModelType, function.__name__, strict=False, jit_options=KERNEL_OPTIONS)(choose)


def recall(model: Model, age: int) -> None:
    window.recall(model, age)


def teach(model: Model, seat: int, times: int) -> None:
    tree.consult(model, seat)
    tree.train(model, seat, float(times))


def create(model: Model, seat: int) -> None:
    tree.plant(model, seat)


def discard(model: Model, seat: int) -> None:
    tree.fell(model, seat)


for _function in (recall, teach, create, discard):
    _method(_function)
