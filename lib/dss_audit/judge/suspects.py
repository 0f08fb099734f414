"""From held-out logits to a ranking, and to how far down the ranking the wrong labels reach.

noise.py ranks the labels, careless.py says how likely a label of each rank is wrong, and evidence.py whether to
believe that.
"""

import math
from dataclasses import dataclass

import torch
from scipy.special import logit
from torch import Tensor

from dss_audit.judge.careless import fit_carelessness
from dss_audit.judge.evidence import FirstLook, verdict
from dss_audit.judge.labelled import Labelled
from dss_audit.judge.noise import NoiseModel

SMALLEST_JUDGED_CLASS = 3
REVIEWED_SCORE = -99.0

# Chances that a label is wrong.
_LEAST_FLAGGED = 0.15
_UNJUDGED, _USUAL_IN_RARE_CLASS = 0.01, 0.05
_RARE_MARGIN = math.log(3)
_MOST_WITHOUT_EVIDENCE = 0.015
_FEWEST_WRONG, _MOST_WRONG = 0.4, 2  # per expected one


@dataclass(frozen=True, eq=False)
class Suspects:
    score: Tensor  # [N]: the log-odds that the label is wrong
    suggested: Tensor  # [N]
    is_issue: Tensor  # [N]
    wrong_shares: tuple[float, float]  # of all the labels, at least and at most
    can_tell: bool


def find_suspects(
    logits: Tensor, given: Labelled, judged: Tensor, look: FirstLook, was_issue: Tensor | None = None
) -> Suspects:
    """`logits` [N, K] must come from models that never saw these labels. Only `judged` [K] classes are flagged."""
    noise, is_open = NoiseModel.of(logits, given), judged[given.labels] & ~given.reviewed
    calibrated, first = noise.calibrated(logits), logits.argmax(1)
    careless, is_disputed = fit_carelessness(calibrated, given, noise), first != given.labels
    score = plain_score = _scores(noise, calibrated, given, is_open)
    if not noise.habits.any():
        among = (is_open & ~given.is_rare[given.labels]).nonzero()[:, 0]
        ranked = among[_scores(noise, careless.logits, given, is_open)[among].argsort(stable=True)]
        by_rank = torch.maximum(score[among].sort().values, careless.chances[among].sort().values.logit(1e-6))
        score = score.index_put((ranked,), by_rank)
    chances = score.sigmoid()

    has_evidence, can_tell = verdict(careless, look, noise.habit_gain)
    flagged = _count_for_best_f1(chances) * can_tell
    score = score if has_evidence else plain_score
    if not has_evidence or chances.max() < 0.5:  # a good classifier is no evidence, if no label is likely wrong
        flagged = min(flagged, int(_MOST_WITHOUT_EVIDENCE * len(given)))
    is_issue = torch.zeros_like(is_open)
    is_issue[score.argsort(descending=True, stable=True)[:flagged]] = True
    if was_issue is not None:  # an unfinished review goes on with the suspects that it had
        is_issue |= was_issue & is_open & is_disputed

    expected, disputed = chances.sum().item(), int((is_disputed & is_open).sum())
    least = _FEWEST_WRONG * expected * has_evidence
    # A review takes out the errors that show, and with them the sign of those that do not.
    most = min(_MOST_WRONG * expected, disputed) if can_tell and not given.reviewed.any() else disputed
    most = max(most, expected, int(is_issue.sum()))
    least, most = max(least - 2 * math.sqrt(least), 0), min(most + 2 * math.sqrt(most), int((~given.reviewed).sum()))
    other = logits.scatter(1, given.labels[:, None], -torch.inf).argmax(1)
    return Suspects(score, other.where(is_issue, first), is_issue, (least / len(given), most / len(given)), can_tell)


def _count_for_best_f1(chances: Tensor) -> int:
    """How many of the top to flag for the highest expected F1."""
    ranked = chances.sort(descending=True).values
    hits = ranked.cumsum(0)
    best = (hits / (torch.arange(1, len(hits) + 1) + hits[-1])).argmax()
    return min(int(best) + 1, int((ranked > _LEAST_FLAGGED).sum()))


def _scores(noise: NoiseModel, calibrated: Tensor, given: Labelled, is_open: Tensor) -> Tensor:
    evened = calibrated + (1 - given.imbalance) * noise.against_preferences
    score = noise.odds_wrong(evened, given.labels).clamp_min(REVIEWED_SCORE + 1)
    for rare in given.is_rare.nonzero()[:, 0]:
        # The classifier hardly knows such a class, so a label must stand out from the others that it has.
        if (own := given.labels == rare).any():
            score[own] -= (score[own].median() - logit(_USUAL_IN_RARE_CLASS)).clamp_min(0) + _RARE_MARGIN
    return score.where(is_open, score.clamp_max(logit(_UNJUDGED))).masked_fill(given.reviewed, REVIEWED_SCORE)
