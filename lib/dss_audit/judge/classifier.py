"""The classifier: a linear head that DSS trains, plus kernel ridge regression on the classes that seem true.

DSS stands up best to heavy noise. The kernel makes more of right labels, and follows classes that no plane separates.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from dss_audit.judge.evidence import FirstLook
from dss_audit.judge.heads import dss_heads
from dss_audit.judge.kernel import KernelHead, Points, Ridge, choose_landmarks
from dss_audit.judge.labelled import Labelled
from dss_audit.judge.noise import NoiseModel, softmax
from dss_audit.judge.space import Space
from dss_io.seeding import derive

_MOST_PREDICTIONS_FOR_FIVE_FOLDS = 10**7
_ROUNDS = 4
# In judging, and in the model. The kernel finds the first class more often, but cannot rank the unlikely ones.
_LINEAR_SHARES = 0.6, 0.3
# The noise model sees the mistakes on easy images only, and takes the others for the classifier's doubt.
_MORE_MISTAKES, _SHARPER = 4, 1.3
_KERNEL_GAINS = -0.03, 0.1  # from which the kernel learns some of the labels as given, and nothing else


@dataclass(frozen=True, eq=False)
class Classifier:
    """The logits [N, K] are held out. The heads have seen every sample, and take the features as they were given."""

    logits: Tensor
    head: KernelHead
    linear_logits: Tensor
    linear_head: nn.Linear
    first_look: FirstLook


def assign_folds(given: Labelled, kin: np.ndarray, seed: int) -> Tensor:
    """Each class is spread evenly. Samples of one `kin` share a fold, or they would vouch for each other's labels."""
    _, firsts, kin = np.unique(kin, return_index=True, return_inverse=True)
    num_folds = 5 if len(given) * given.num_classes <= _MOST_PREDICTIONS_FOR_FIVE_FOLDS else 3
    places = np.lexsort((derive(seed, "folds").random(len(firsts)), given.labels.numpy()[firsts])).argsort()
    return torch.from_numpy(places[kin] % num_folds)


def cross_fit(
    features: Tensor, space: Space, given: Labelled, kin: np.ndarray, epochs: int, seed: int, scratch: Path
) -> Classifier:
    if len(np.unique(kin)) < 4:  # a fold would have nothing to learn from
        kin = np.arange(len(given))
    linear_logits, weights = dss_heads(
        space.coordinates(features), given, assign_folds(given, kin, seed), epochs, seed, scratch
    )
    noise = NoiseModel.of(linear_logits, given)
    linear_logits, linear_head = noise.calibrated(linear_logits), space.head(weights * noise.scale)
    linear_head.bias.add_(noise.bias)

    to_points = Points.of(features, space)
    landmarks = choose_landmarks(points := to_points(features), seed)
    ridge, logits, shares = Ridge(points, landmarks, kin), linear_logits, _LINEAR_SHARES
    near = ridge.held_out(as_given := torch.eye(given.num_classes)[given.labels])
    curved, plane = ((each.argmax(1) != given.labels).float().mean().item() for each in (near, logits))
    if curved < min(0.6 * plane, plane - 0.1):  # no plane separates these classes
        noise = NoiseModel.of(logits := near + given.log_shares, given)
        logits, shares, doubt = noise.calibrated(logits), (0.0, 0.0), 0.0
    else:  # where the kernel does better on the labels as given, the plane's misfit has passed for wrong labels
        gain = (plane - curved) / max(given.blind_errors - curved, 0.1)
        doubt = float(np.interp(gain, _KERNEL_GAINS, (0, 1)))
    sizes = _true_sizes(logits, given, noise)
    look = FirstLook.of(near, linear_logits if any(shares) else None, given)
    for done in range(_ROUNDS):
        targets = _likely_classes(logits, given, noise, sizes).lerp_(as_given, doubt)
        near = ridge.held_out(targets)
        if not done:
            scale = _scale_to_logits(near, targets, given)
        logits = near.mul_(scale).add_(given.log_shares).lerp(linear_logits, shares[0])
    coefficients, intercept = ridge.fit(targets * scale)
    del ridge, targets

    final, share = NoiseModel.of(near.lerp_(linear_logits, shares[1]), given), shares[1]
    bias = final.calibrated((intercept + given.log_shares).lerp(linear_head.bias, share)) + final.against_preferences
    head = KernelHead(features.shape[1], given.num_classes, len(landmarks))
    head.load_state_dict(
        to_points.state_dict(prefix="points.")
        | {"landmarks": landmarks, "coefficients": final.scale * (1 - share) * coefficients}
        | {"weight": final.scale * share * linear_head.weight}
        | {"bias": bias + _lift_of_rare_classes(final.calibrated(near), given)}
    )
    return Classifier(NoiseModel.of(logits, given).calibrated(logits), head, linear_logits, linear_head, look)


def _true_sizes(logits: Tensor, given: Labelled, noise: NoiseModel) -> Tensor:
    if noise.habits.any():
        return _as_chances(softmax(logits) * noise.transitions.T[given.labels]).sum(0).clamp_min(1)
    return given.sizes * noise.against_preferences.exp()


def _likely_classes(logits: Tensor, given: Labelled, noise: NoiseModel, sizes: Tensor) -> Tensor:
    """[N, K]: the chance of each true class, given the image and its label. As with MDA, classes keep their `sizes`."""
    transitions, is_own = noise.transitions, torch.eye(given.num_classes, dtype=torch.bool)
    mistakes = (1 - transitions.diag()).clamp_min(1e-6)[:, None]
    more = (_MORE_MISTAKES * mistakes).clamp_max(0.8 * (1 - 1 / given.num_classes)).maximum(mistakes)
    transitions = (transitions * more / mistakes).where(~is_own, 1 - more)
    chances = softmax(_SHARPER * logits).mul_(transitions.T[given.labels])
    trusted = given.reviewed | given.is_rare[given.labels]
    chances[trusted] = is_own[given.labels[trusted]].float()
    for _ in range(5):
        chances *= sizes / _as_chances(chances).sum(0)
    return _as_chances(chances)


def _as_chances(weights: Tensor) -> Tensor:
    """In place."""
    return weights.add_(1e-20).div_(weights.sum(1, keepdim=True))


def _scale_to_logits(near: Tensor, targets: Tensor, given: Labelled) -> Tensor:
    """[K]: larger for the small and hard classes, which ridge regression shrinks most. Rare ones are too unsure."""
    typical = (near * targets).sum(0) / targets.sum(0)
    evening = (typical / typical.max().clamp_min(1e-6)).clamp_min(0.25).where(~given.is_rare, 1) ** -0.75
    return evening * NoiseModel.of(near * evening + given.log_shares, given).scale


def _lift_of_rare_classes(logits: Tensor, given: Labelled) -> Tensor:
    """Biases [K] with which each rare class is predicted about as often as it occurs, as MDA has it, and not never."""
    lift, sizes, best = torch.zeros(given.num_classes), given.sizes, logits.amax(1)
    for rare in given.is_rare.nonzero()[:, 0]:
        lift[rare] = (best - logits[:, rare]).kthvalue(int(sizes[rare]) + 1).values
    return lift
