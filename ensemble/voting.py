"""From the voters' opinions to one verdict.

The paper sums the members' probabilities. Stacking instead scores each class by a weighted sum of the
voters' log-odds, and learns the weights by gradient descent on the log loss, which also calibrates it.
Like the policy, this runs compiled over a `Model` and in Python over River members.
"""

import math

from driftline.detectors.arithmetic import log
from driftline.detectors.compiling import Record, inlined, kernel
from driftline.ensemble.layout import FIRST_MEMBER
from driftline.ensemble.leaves import normalise, softmax


@kernel
def gather_opinions(ensemble: Record, classes: int) -> None:
    """Turn the members' probabilities into opinions. An empty seat has none."""
    work, stacked = ensemble.work, ensemble.settings.stacked
    for seat in range(len(ensemble.members)):
        opinion, shares = work.opinions[FIRST_MEMBER + seat], work.shares[seat]
        for label in range(classes):
            if not ensemble.members[seat].active:
                opinion[label] = 0.0
            else:
                opinion[label] = log(shares[label] + ensemble.settings.tune[19]) if stacked else shares[label]


@kernel
def decide(ensemble: Record, classes: int) -> None:
    """Put the ensemble's probabilities into `work.verdict`."""
    work, voters, verdict = ensemble.work, ensemble.voters, ensemble.work.verdict
    for label in range(classes):
        score = 0.0
        for voter in range(len(voters)):
            score += voters[voter].weight * work.opinions[voter, label]
        verdict[label] = score
    if ensemble.settings.stacked:
        softmax(verdict, classes)
    else:
        normalise(verdict, classes)


@kernel
def learn_trust(ensemble: Record, classes: int, label: int, labelled: int) -> None:
    """Move weight towards the voters that favoured the true class more than the verdict did."""
    work, tune = ensemble.work, ensemble.settings.tune
    rate = tune[20] + tune[21] / (tune[22] + labelled)
    for position in range(len(ensemble.voters)):
        voter, opinion = ensemble.voters[position], work.opinions[position]
        gradient = opinion[label]
        for other in range(classes):
            gradient -= work.verdict[other] * opinion[other]
        voter.energy += tune[23] * (gradient * gradient - voter.energy)
        voter.weight = max(voter.weight + rate * gradient / math.sqrt(voter.energy + tune[24]), tune[25])


@inlined
def seat_voter(ensemble: Record, seat: int) -> None:
    """Give a new member its first weight."""
    settings, voter = ensemble.settings, ensemble.voters[FIRST_MEMBER + seat]
    voter.weight, voter.energy = (settings.tune[26] / settings.members if settings.stacked else 1.0), 0.3
