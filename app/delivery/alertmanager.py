"""Alerts for Alertmanager's v2 API.

Alertmanager keeps alerts in memory only, and ends one when its `endsAt` passes. Its documentation
therefore asks clients to repeat firing alerts, and resolved ones for five minutes.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from pydantic import SecretStr

from driftline.app.delivery.alert import Alert
from driftline.app.delivery.destination import Destination, UnavailableError
from driftline.app.delivery.endpoint import Endpoint
from driftline.app.delivery.notice import key_text, summary_text

REPEAT_SECONDS = 10
REPEAT_RESOLVED_SECONDS = 300
# Long, so that an outage of this command does not pass for a recovery of the models.
LEASE_SECONDS = 3600
# Nobody hears of an alert that ends within Alertmanager's `group_wait`, by default 30 s.
MIN_FIRING_SECONDS = 35
ALERTS_PER_REQUEST = 1000


@dataclass
class Episode:
    alert: Alert
    """The latest record."""
    started: float
    over: bool = False
    shown_since: float | None = None
    """Since when Alertmanager has taken it without a failure."""
    ended: float | None = None
    """When Alertmanager was first told of the end."""

    def ends_at(self, now: float) -> float:
        if self.ended is not None:
            return self.ended
        seen = self.shown_since is not None and now >= self.shown_since + MIN_FIRING_SECONDS
        return now if self.over and seen else now + LEASE_SECONDS

    def mark_sent(self, now: float) -> None:
        if self.ends_at(now) == now:
            self.ended = now
        if self.shown_since is None:
            self.shown_since = now


class Alertmanager(Destination):
    name = "alertmanager"
    quiet_seconds = 0.0  # It does its own grouping.
    needs_history = True

    def __init__(self, pipeline: str, address: SecretStr) -> None:
        self._pipeline = pipeline
        self._endpoint = Endpoint(self.name, address, "/api/v2/alerts")
        self._episodes: dict[str, Episode] = {}
        self._open: dict[tuple[int, str | None], str] = {}
        self._next_repeat = 0.0

    def recall(self, alert: Alert) -> None:
        self._episodes.pop(self._open.pop(alert.model, alert.episode), None)
        if alert.state == "firing":
            self._track(alert)
        else:
            self._episodes.pop(alert.episode, None)

    def deliver(self, alerts: Sequence[Alert]) -> None:
        for alert in alerts:
            self._track(alert)
        now = time.time()
        if now >= self._next_repeat:
            self._forget_ended_before(now - REPEAT_RESOLVED_SECONDS)
            self._send(list(self._episodes.values()), now)
            self._next_repeat = now + REPEAT_SECONDS
        else:
            self._send([self._episodes[alert.episode] for alert in alerts], now)

    def is_done_with(self, alerts: Sequence[Alert]) -> bool:
        # A restart recalls only open episodes, so an end stays uncommitted until it has been sent.
        resolved = (self._episodes.get(alert.episode) for alert in alerts if alert.state == "resolved")
        return all(episode is None or episode.ended is not None for episode in resolved)

    def _track(self, alert: Alert) -> None:
        # A model has one episode at a time. One that a reset of the models left open ends with the next.
        if (previous := self._open.pop(alert.model, None)) in self._episodes:
            self._episodes[previous].over = True
        episode = self._episodes.setdefault(alert.episode, Episode(alert, time.time()))
        episode.alert, episode.over = alert, alert.state == "resolved"
        if not episode.over:
            episode.ended = None
            self._open[alert.model] = alert.episode

    def _forget_ended_before(self, moment: float) -> None:
        self._episodes = {
            name: episode
            for name, episode in self._episodes.items()
            if episode.ended is None or episode.ended >= moment
        }

    def _send(self, episodes: list[Episode], now: float) -> None:
        try:
            for first in range(0, len(episodes), ALERTS_PER_REQUEST):
                part = episodes[first : first + ALERTS_PER_REQUEST]
                self._endpoint.post([self._describe(episode, now) for episode in part])
        except UnavailableError:
            # It may come back knowing nothing, and having told nobody.
            self._next_repeat = 0.0
            for episode in self._episodes.values():
                episode.shown_since = None
            raise
        for episode in episodes:
            episode.mark_sent(now)

    def _describe(self, episode: Episode, now: float) -> dict[str, object]:
        alert = episode.alert
        annotations = {"summary": summary_text(alert), "cause": alert.cause, "outcome": alert.outcome}
        return {
            "labels": {
                "alertname": "DriftlineModelDrift",
                "severity": "warning",
                "pipeline": self._pipeline,
                "key": key_text(alert),
                "episode": alert.episode,
            },
            "annotations": {name: text for name, text in annotations.items() if text},
            # Wall time, since events may carry any date.
            "startsAt": datetime.fromtimestamp(episode.started, UTC),
            "endsAt": datetime.fromtimestamp(episode.ends_at(now), UTC),
        }
