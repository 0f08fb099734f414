"""How many labels are wrong, where people err most on the images that a classifier finds hard too.

A label is the true class, a careless guess that follows the same logits at a higher temperature, or a blind slip. The
labels alone fit a sharp classifier with a careless labeller nearly as well as an unsure classifier with a perfect one.
So the fit is made for each sharpness, and each is weighted by how well it explains the labels and by how near it comes
to the error rate that the classifier's leads suggest.
"""

import math
from dataclasses import dataclass

import torch
from scipy.optimize import minimize_scalar
from torch import Tensor

from dss_audit.judge import leads
from dss_audit.judge.labelled import Labelled
from dss_audit.judge.noise import NoiseModel, softmax

_SHARPER = 2 ** torch.linspace(0, 4, 25)  # than the fit without any wrong label
_GUESSES = (2.4, 5.7)  # temperatures
_PRIOR_COUNTS = torch.tensor([3, 0.1, 0.1, 0.1])  # of right labels, the guesses and slips
_LEADS_ERROR = 0.18  # the deviation of the log of the error rate that they suggest
_MOST_TRUSTED = 1500  # samples: no model is exactly right, and in a large set its misfit would outweigh the leads
_LEAST_CARELESS = 0.01  # with weak features so few mistakes leave no trace, and nearly every set has them
_BLOCK, _MOST_FITTED, _EM_STEPS = 8192, 10_000, 200


@dataclass(frozen=True, eq=False)
class Carelessness:
    """Error rates are shares of blind guessing's."""

    chances: Tensor  # [N]: that each label is wrong
    logits: Tensor  # [N, K]: as sharp as this account has them
    gain: float  # in log-likelihood, over an unsure classifier and right labels
    count: int  # of the samples that were fitted
    own_errors: float  # the classifier's, by this account
    errors_if_all_right: float


def fit_carelessness(calibrated: Tensor, given: Labelled, noise: NoiseModel) -> Carelessness:
    """`calibrated` [N, K] are held-out logits, as `noise` calibrates them."""
    rows = given.sample(_MOST_FITTED)
    logits, sample, blind = calibrated[rows], given[rows], given.blind_errors

    def likelihood_if_right(log_sharpness: float) -> float:
        return _sources(logits, sample, noise, math.exp(log_sharpness))[0].log().sum().item()

    unsure = minimize_scalar(lambda x: -likelihood_if_right(x), bounds=(-4, 1), options={"xatol": 0.01})
    sharpnesses = (math.exp(unsure.x) * _SHARPER).tolist()
    sources = torch.stack([_sources(logits, sample, noise, each) for each in sharpnesses])
    shares = _mixture(sources)
    likelihoods = (shares[:, :, None] * sources).sum(1).log().sum(1)
    errors = torch.stack([1 - _tempered(logits, noise, each).amax(1).mean() for each in sharpnesses]) / blind
    by_leads = leads.own_errors(calibrated, given)
    distance = (errors.clamp_min(1e-6) / by_leads).log() / _LEADS_ERROR
    trusted = len(given) * _MOST_TRUSTED / (len(given) + _MOST_TRUSTED)
    weights = (likelihoods * trusted / len(sample) - distance.square() / 2).softmax(0)

    chances = torch.zeros(len(given))
    for weight, sharpness, mix in zip(weights, sharpnesses, _corrected(shares, given.num_classes), strict=True):
        if weight > 1e-3:
            own = _sources(calibrated, given, noise, sharpness)
            chances += weight * (1 - own[0] * (mix[0] + mix[1:] @ own[1:]) / (mix @ own))
    # The classes' sizes are sharpened with the rest where they are real, and not the labeller's doing.
    sharper = ((1 - given.imbalance) * noise.log_shares).lerp(
        calibrated, max(float(weights @ torch.tensor(sharpnesses)), 1)
    )
    gain = float(likelihoods.max() + unsure.fun)
    return Carelessness(chances.clamp(0, 1), sharper, gain, len(sample), float(weights @ errors), float(errors[0]))


def _tempered(calibrated: Tensor, noise: NoiseModel, sharpness: float) -> Tensor:
    return softmax(noise.log_shares.lerp(calibrated, sharpness))


def _sources(calibrated: Tensor, given: Labelled, noise: NoiseModel, sharpness: float) -> Tensor:
    """[4, N]: the chance of what was seen, if the label was right, one of the two guesses, or a slip."""
    parts = []
    for start in range(0, len(given), _BLOCK):
        logits, block = calibrated[start : start + _BLOCK], given[start : start + _BLOCK]
        labels, true = block.labels[:, None], _tempered(logits, noise, sharpness)
        guesses = [softmax((logits - noise.log_shares) * sharpness / each + noise.landing) for each in _GUESSES]
        draws = [true, *guesses, noise.landing.exp().expand_as(logits)]
        seen = torch.stack([each.gather(1, labels)[:, 0] for each in draws])
        if block.reviewed.any():  # the true class is known, and the label before was one that got picked
            picked = noise.picked(logits)
            before = torch.stack([picked.gather(1, labels)[:, 0], *((each * picked).sum(1) for each in draws[1:])])
            seen = (seen[0] * before).where(block.reviewed, seen)
        parts.append(seen)
    return torch.cat(parts, 1).clamp_min(1e-20)


def _mixture(sources: Tensor) -> Tensor:
    """The shares [S, 4] of `sources` [S, 4, N], by expectation-maximisation."""
    shares = torch.full(sources.shape[:2], 1 / sources.shape[1])
    for _ in range(_EM_STEPS):
        counts = shares * (sources @ (shares[:, None] @ sources).reciprocal().mT)[:, :, 0] + _PRIOR_COUNTS
        shares = counts / counts.sum(1, keepdim=True)
    return shares


def _corrected(shares: Tensor, num_classes: int) -> Tensor:
    """The classifier learns part of heavy carelessness, more with many classes, and its misfit passes for light."""
    shares = shares.clone()
    shares[:, 1] *= 0.7 + 6 * max(math.log10(num_classes), 1) * shares[:, 1]
    shares[:, 2].clamp_min_(_LEAST_CARELESS - shares[:, 3])
    return shares / shares.sum(1, keepdim=True)
