"""Whether the features can tell wrong labels from right ones, and whether there is evidence of any.

A weak classifier disputes right labels just as a good one disputes wrong ones, so disputes alone prove nothing. Error
rates here are shares of blind guessing's.
"""

import math
from dataclasses import dataclass

from torch import Tensor

from dss_audit.judge import leads
from dss_audit.judge.careless import USELESS_ERRORS, Carelessness
from dss_audit.judge.labelled import Labelled

_MOST_DISPUTES = 0.92
# Errors if every label is right, and by the leads: of the classifier, and of its parts before they relabel anything.
_HOPELESS, _HOPELESS_AT_FIRST = (0.66, 0.4), (0.72, 0.33)
# Times the errors that the leads suggest: with many classes, and with one.
_TOO_MANY_FOR_CLUSTERS, _TOO_MANY_FOR_SELECTION = (1.4, 2), (1.25, 1.55)
_MOST_KERNEL_GAIN, _MOST_LEADS = 0.04, 0.37
_FEWEST_FEATURES = 20  # in fewer, relabelling lengthens the leads so much that they suggest far too few errors


@dataclass(frozen=True)
class FirstLook:
    """From DSS's head and a kernel on the labels as given. Training on relabelled data makes clusters of anything."""

    clustered: bool = False
    hopeless: bool = False
    misfit: bool = False  # the kernel does clearly better, so what look like habits may be the plane's own errors
    selection_pays: bool = False

    @classmethod
    def of(cls, logits: Tensor, given: Labelled, disputes: float, kernel_gain: float | None, width: int) -> "FirstLook":
        """`logits` and `disputes`, a share of the labels, are held out. Without a `kernel_gain` no plane is in use."""
        errors = disputes / given.blind_errors, leads.own_errors(logits, given)
        misfit = kernel_gain is not None and kernel_gain > _MOST_KERNEL_GAIN
        # On right labels the kernel beats DSS's head, which leaves the hard ones out. Wrong labels reverse that.
        selection_pays = kernel_gain is not None and not misfit and width >= _FEWEST_FEATURES
        return cls(leads.are_clustered(logits), _exceed(errors, _HOPELESS_AT_FIRST), misfit, selection_pays)


def verdict(
    careless: Carelessness, given: Labelled, is_disputed: Tensor, first: FirstLook, has_habits: bool
) -> tuple[bool, bool]:
    """Whether there is evidence of wrong labels, and whether the features can tell them from right ones."""
    if_right, by_leads, blind = careless.errors_if_all_right, careless.errors_by_leads, given.blind_errors
    disputes = is_disputed.float().mean().item() / blind + 2.5 / math.sqrt(len(given))
    is_guessing = _exceed((disputes, if_right), (_MOST_DISPUTES, USELESS_ERRORS))
    if is_guessing or first.hopeless or _exceed((if_right, by_leads), _HOPELESS):
        return False, False

    def are_too_many(factors: tuple[float, float]) -> bool:
        seen, expected = (each * blind * len(given) for each in (if_right, by_leads))
        most = (factors[0] * blind + factors[1] * (1 - blind)) * expected
        return seen > max(most, expected + 2 * math.sqrt(expected) + 1)

    shown = (
        careless.explains_labels
        or (first.clustered and are_too_many(_TOO_MANY_FOR_CLUSTERS))
        or (first.selection_pays and by_leads < _MOST_LEADS and are_too_many(_TOO_MANY_FOR_SELECTION))
    )
    if shown and careless.own_errors < USELESS_ERRORS:
        return True, True
    can_tell = if_right < USELESS_ERRORS
    return can_tell and has_habits and not first.misfit, can_tell


def _exceed(values: tuple[float, float], limits: tuple[float, float]) -> bool:
    return all(value > limit for value, limit in zip(values, limits, strict=True))
