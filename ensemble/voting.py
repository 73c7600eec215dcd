"""From the voters' opinions to one verdict.

The paper sums the members' probabilities. Stacking instead scores each class by a weighted sum of the
voters' log-odds, and learns the weights by gradient descent on the log loss, which also calibrates it.
Like the policy, this runs compiled over a `Model` and in Python over River members.
"""

import math

from driftline.detectors.arithmetic import log
from driftline.detectors.compiling import Record, inlined, kernel
from driftline.ensemble.layout import FIRST_MEMBER, LAST_LABEL
from driftline.ensemble.leaves import normalise, softmax

LEAST_SHARE = 0.002  # bounds what a member that is sure and wrong can cost
# Weights move fast at first and slowly ever after, in steps scaled by their recent gradients (RMSProp).
LASTING_RATE, SETTLING_EVENTS = 0.003, 30
FIRST_ENERGY, LEAST_ENERGY, ENERGY_FADING = 0.3, 0.01, 0.01
FIRST_MEMBERS_WEIGHT = 0.9  # shared between them
FIRST_NEIGHBOURS_WEIGHT = 0.3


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
                opinion[label] = log(shares[label] + LEAST_SHARE) if stacked else shares[label]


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
    work, rate = ensemble.work, LASTING_RATE + 1 / (SETTLING_EVENTS + labelled)
    for position in range(len(ensemble.voters)):
        voter, opinion = ensemble.voters[position], work.opinions[position]
        gradient = opinion[label]
        for other in range(classes):
            gradient -= work.verdict[other] * opinion[other]
        voter.energy += ENERGY_FADING * (gradient * gradient - voter.energy)
        voter.weight = max(voter.weight + rate * gradient / math.sqrt(voter.energy + LEAST_ENERGY), 0.0)


@inlined
def seat_member(ensemble: Record, seat: int) -> None:
    """Give a new member its first weight."""
    settings, voter = ensemble.settings, ensemble.voters[FIRST_MEMBER + seat]
    voter.weight = FIRST_MEMBERS_WEIGHT / settings.members if settings.stacked else 1.0
    voter.energy = FIRST_ENERGY


@inlined
def seat_other_voters(ensemble: Record) -> None:
    """Neighbours are trusted from the start. The last label has to earn it."""
    for position in range(FIRST_MEMBER):
        voter = ensemble.voters[position]
        voter.weight, voter.energy = (
            (0.0 if position == LAST_LABEL else FIRST_NEIGHBOURS_WEIGHT),
            FIRST_ENERGY,
        )
