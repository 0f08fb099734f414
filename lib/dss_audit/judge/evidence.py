"""Whether there is evidence of wrong labels, and whether the features can tell them from right ones.

A weak classifier disputes right labels just as a good one disputes wrong ones, so disputes alone prove nothing. Five
signs are weighed instead, by a logistic regression that was fitted to tuning sets with and without wrong labels. Error
rates here are shares of blind guessing's.
"""

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from dss_audit.judge import leads
from dss_audit.judge.careless import Carelessness
from dss_audit.judge.labelled import Labelled

_FLOOR = 0.02  # under each rate, so that its logarithm is finite
_USELESS, _USELESS_DESPITE_WRONG_LABELS = 0.6, 0.5
_HOPELESS_DISPUTES, _HOPELESS_LEADS = 0.92, 0.33
_LARGE = 800, 3000  # samples: from here on, false alarms in tuning were few and mild, so less proof is asked
_HABIT_PER_MISFIT = 0.5


@dataclass(frozen=True)
class FirstLook:
    """From classifiers of the labels as given. Training on relabelled data makes clusters of anything."""

    sure_disputes: float  # among the half of the samples that the classifier is surest of
    disagreement: float  # between two classifiers, which needs no label
    hopeless: bool = False
    misfit: float = 0.0  # the share of the kernel's hits that the plane lacks

    @classmethod
    def of(cls, near: Tensor, plane: Tensor | None, given: Labelled) -> "FirstLook":
        """From the held-out outputs of the kernel, and of the linear head unless no plane separates the classes."""
        other = near if plane is None else plane
        curved, flat = (_rate(each.argmax(1) != given.labels, given) for each in (near, other))
        by_leads = leads.own_errors(other, given)
        disagreement = by_leads if plane is None else _rate(near.argmax(1) != plane.argmax(1), given)
        luck = 0.5 / math.sqrt(len(given))
        hopeless = min(curved, flat) + 5 * luck > _HOPELESS_DISPUTES and by_leads + luck > _HOPELESS_LEADS
        return cls(sure_disputes(near, given), disagreement, hopeless, max(flat - curved, 0) / max(1 - curved, 0.1))


def sure_disputes(logits: Tensor, given: Labelled) -> float:
    lead = leads.lengths(logits)
    return _rate((logits.argmax(1) != given.labels)[lead >= lead.median()], given)


def verdict(careless: Carelessness, first: FirstLook, habit_gain: float) -> tuple[bool, bool]:
    """Whether there is evidence of wrong labels, and whether the features can tell them from right ones."""
    log_odds = (
        1.1 * math.log1p(max(careless.gain, 0))
        + 2.8 * math.log(first.sure_disputes + _FLOOR)
        - 2.9 * math.log(careless.own_errors + _FLOOR)
        - 3.9 * math.log(first.disagreement + _FLOOR)
        + 0.5 * math.log(careless.count)
        + np.interp(careless.count, _LARGE, (0, 1))
        - 9.3
    )
    is_good_anyway = careless.errors_if_all_right < _USELESS
    is_good = is_good_anyway or careless.own_errors < _USELESS_DESPITE_WRONG_LABELS
    # The signs are those of careless labels. A habit is evidence of its own, unless it may be the plane's misfit.
    has_habits = habit_gain > _HABIT_PER_MISFIT * first.misfit
    is_shown = (bool(log_odds > 0) and is_good) or (has_habits and is_good_anyway)
    has_evidence = is_shown and not first.hopeless
    return has_evidence, has_evidence or (is_good_anyway and not first.hopeless)


def _rate(errors: Tensor, given: Labelled) -> float:
    return errors.float().mean().item() / given.blind_errors
