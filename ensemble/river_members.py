"""The ensemble with River classifiers as members, under the policy and voting that the trees have."""

from collections import deque
from copy import deepcopy
from types import SimpleNamespace
from typing import Any

import numpy as np
from river import base

from driftline.detectors.edist2 import DETECTOR
from driftline.detectors.records import blank_record, plain_record
from driftline.ensemble import policy, voting
from driftline.ensemble.events import NONE
from driftline.ensemble.layout import FIRST_MEMBER, MEMBER, POLICY, STATE, VOTER
from driftline.ensemble.leaves import likeliest
from driftline.ensemble.settings import EnsembleSettings
from driftline.ensemble.workspace import pack_settings


class RiverMembers:
    """A `policy.Ensemble`. `labels` is the owner's map from symbol to class, in the order they were met."""

    def __init__(
        self, settings: EnsembleSettings, seed: int, model: base.Classifier, labels: dict[int, Any]
    ) -> None:
        seats = settings.members + settings.extra_members
        self.settings = plain_record(pack_settings(settings))
        self.state, self.policy, self.detector = map(blank_record, (STATE, POLICY, DETECTOR))
        self.members = [blank_record(MEMBER) for _ in range(seats)]
        self.voters = [blank_record(VOTER) for _ in range(FIRST_MEMBER + seats)]
        self.work = SimpleNamespace(capped_blocks=0)
        self.policy.random, self.state.classes = seed, len(labels)
        self._model, self._labels = model, labels
        self._seated: dict[int, base.Classifier] = {}
        self._window: deque[tuple[dict[Any, Any], Any]] = deque(maxlen=settings.window)
        for seat in range(settings.members):
            policy.admit(self, seat)

    def predict(self, features: dict[Any, Any]) -> int:
        """The likeliest class, or NONE."""
        work, classes = self.work, self.state.classes
        if not classes:
            return NONE
        work.shares = [self._consult(seat, features) for seat in range(len(self.members))]
        work.opinions, work.verdict = np.zeros((len(self.voters), classes)), np.zeros(classes)
        voting.gather_opinions(self, classes)
        voting.decide(self, classes)
        return list(self._labels)[likeliest(work.verdict, classes)]

    def probabilities(self, classes: int) -> list[float]:
        """Those of the latest prediction, in the order in which the classes were met."""
        return self.work.verdict.tolist() if classes else []

    def learn(self, features: dict[Any, Any], label: int) -> None:
        """Predict an event, then learn it."""
        wrong, position = self.predict(features) != label, list(self._labels).index(label)
        if self.settings.stacked and position < self.state.classes:
            voting.learn_trust(self, self.state.classes, position, self.state.labelled)
        self._in_hand = deepcopy(features), self._labels[label]
        if self.settings.eager:
            for seat in self._seated:
                self.teach(seat, 1)
        self._window.appendleft(self._in_hand)
        self.state.labelled, self.state.classes = self.state.labelled + 1, len(self._labels)
        policy.react(self, wrong)

    def recall(self, age: int) -> None:
        """Take an event of the window in hand."""
        self._in_hand = self._window[age]

    def teach(self, seat: int, times: int) -> None:
        """Have a member learn the event in hand. Not every River classifier takes a weight."""
        for _ in range(times):
            self._seated[seat].learn_one(*self._in_hand)

    def create(self, seat: int) -> None:
        """Put an untrained member in an empty seat."""
        self._seated[seat] = self._model.clone()

    def discard(self, seat: int) -> None:
        """Empty a seat."""
        del self._seated[seat]

    def _consult(self, seat: int, features: dict[Any, Any]) -> list[float]:
        if seat not in self._seated:
            return []
        try:
            shares = self._seated[seat].predict_proba_one(features)
        except NotImplementedError:  # River's way of saying that a classifier gives only a label
            shares = {self._seated[seat].predict_one(features): 1.0}  # type: ignore[dict-item]
        return [shares.get(label, 0.0) for label in self._labels.values()]
