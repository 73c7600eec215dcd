"""One short text for any number of alerts."""

import heapq
from collections import Counter
from collections.abc import Sequence

from driftline.app.delivery.alert import Alert
from driftline.app.terminal import shown

MAX_LISTED = 10
MAX_KEY_CHARACTERS = 80
MAX_SUMMARY_CHARACTERS = 500


def listed(alerts: Sequence[Alert]) -> list[Alert]:
    """The alerts that get a line, in the topic's order: firing ones win, then those whose error rose most."""
    places = heapq.nlargest(
        MAX_LISTED, range(len(alerts)), key=lambda at: (alerts[at].state == "firing", alerts[at].rise)
    )
    return [alerts[at] for at in sorted(places)]


def notice(name: str, alerts: Sequence[Alert]) -> str:
    states = Counter(alert.state for alert in alerts)
    counts = ", ".join(f"{count:,} {state}" for state, count in sorted(states.items()))
    lines = [f"{name}: {counts}"]
    lines += [f"{alert.state.upper()} {key_text(alert)}: {summary_text(alert)}" for alert in listed(alerts)]
    if len(alerts) > MAX_LISTED:
        lines.append(f"… and {len(alerts) - MAX_LISTED:,} more in the alerts topic.")
    return "\n".join(lines)


def key_text(alert: Alert) -> str:
    if alert.key is None:
        return f"(no key, partition {alert.partition})"
    return shown(alert.key, MAX_KEY_CHARACTERS)


def summary_text(alert: Alert) -> str:
    return shown(alert.summary, MAX_SUMMARY_CHARACTERS)
