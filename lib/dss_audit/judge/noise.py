"""A model of the labeller's plain mistakes, fitted to held-out logits by maximum likelihood.

The true class follows the calibrated logits. The label is that class, a blind slip to any class, or a habit of calling
one class by another's name. A weak classifier is only a high temperature here, so its errors are not taken for noise.
"""

import torch
from scipy.stats import binom
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from dss_audit.judge import leads
from dss_audit.judge.labelled import SMALL_CLASS, Labelled

_TINY = 1e-30
_BLOCK = 8192
_SKEW_PER_MISTAKE = 1.5  # how far a labeller's preferences may move the log of a class's size
_HABIT = 0.02  # of a class, above the usual share of a wrong label
# A classifier's own confusions look much like habits, so these must add this much to a label's log-likelihood, and be
# most of the mistakes.
_GAIN_FOR_HABITS, _SHARE_OF_HABITS = 0.02, 0.65


class NoiseModel(nn.Module):
    """`logits` [N, K] hold the log of the classes' shares.

    `habits`, bool [K, K], says which true classes may habitually get which labels.
    """

    def __init__(self, logits: Tensor, given: Labelled, habits: Tensor | None = None) -> None:
        super().__init__()
        count, num_classes, sizes = len(given), given.num_classes, given.sizes + 0.5
        self.habits = torch.zeros(num_classes, num_classes, dtype=torch.bool) if habits is None else habits
        self.log_shares = given.log_shares
        self.bias_spread = (10 / sizes).clamp_max(2)  # the smaller a class, the less its logit's level is known
        self.habit_gain = 0.0  # in a label's log-likelihood
        self.is_small = sizes < SMALL_CLASS

        def parameter(*shape: int, start: float = 0.0) -> nn.Parameter:
            return nn.Parameter(torch.full(shape, start))

        # The parameters are stored in units that make the likelihood about equally steep in each.
        self.scale_unit = 2 / (logits - self.log_shares).std(1).mean().clamp_min(1e-3)
        self.bias_units = 0.2 * (count / (0.3 * sizes + self.bias_spread**-2)).sqrt()
        self.sharpness, self.shift, self.evenness = parameter(), parameter(num_classes), parameter(num_classes)
        self.slip, self.habit = parameter(start=-1.0), parameter(num_classes, num_classes)
        self.review_cut, self.review_luck = parameter(start=1.0), parameter(start=-1.0)

        optimizer = torch.optim.LBFGS(
            self.parameters(), max_iter=100, history_size=20, tolerance_change=1e-5, line_search_fn="strong_wolfe"
        )

        def loss() -> Tensor:
            optimizer.zero_grad()
            value = -10 * (self._log_likelihood(self.calibrated(logits), given) + self._log_prior()) / count
            value.backward()
            return value

        optimizer.step(loss)
        self.requires_grad_(False)
        self.log_likelihood = self._log_likelihood(self.calibrated(logits), given).item() / count  # of a label

    @classmethod
    def of(cls, logits: Tensor, given: Labelled) -> "NoiseModel":
        """Fitted to as many rows as it takes, with habits only where they explain the labels clearly better."""
        rows = given.sample()
        logits, given = logits[rows], given[rows]
        plain, (habits, likely) = cls(logits, given), _possible_habits(logits, given)
        if not habits.any():
            return plain
        habitual = cls(logits, given, habits)
        mistakes = given.sizes[:, None] * habitual.transitions.fill_diagonal_(0)
        gain = habitual.log_likelihood - plain.log_likelihood
        is_better = gain > _GAIN_FOR_HABITS + 2 / len(given)
        if not is_better or mistakes[habits].sum() <= _SHARE_OF_HABITS * mistakes.sum():
            return plain
        # A labeller with one habit has others, for which less proof will do.
        habitual = habitual if likely.equal(habits) else cls(logits, given, likely)
        habitual.habit_gain = gain
        return habitual

    @property
    def scale(self) -> Tensor:
        return self.sharpness.exp() * self.scale_unit

    @property
    def bias(self) -> Tensor:
        return self.shift * self.bias_units + (1 - self.scale) * self.log_shares

    @property
    def landing(self) -> Tensor:
        """The log-chance [K] that a blind slip lands on each class.

        That is in proportion to its size, or as on any other, or in between. A small class has too few labels to show
        which, and gets the benefit of the doubt.
        """
        evenness = (3 * self.evenness + 1).sigmoid() * ~self.is_small
        return (self.log_shares.lerp(-torch.tensor(len(evenness)).log(), evenness)).log_softmax(0)

    @property
    def transitions(self) -> Tensor:
        """The chance of each label by true class, [K, K]."""
        odds = (3 * self.slip + self.landing).exp() + self.habits * (2 * self.habit - 2).exp()
        # No wrong label may be likelier than the right one, or a classifier that is always wrong would seem sure.
        odds = odds.tanh().where(~torch.eye(len(odds), dtype=torch.bool), 1)
        return odds / odds.sum(1, keepdim=True)

    @property
    def against_preferences(self) -> Tensor:
        """Biases [K] that undo the differences in the classes' sizes, as far as the mistakes may have made them."""
        most = _SKEW_PER_MISTAKE * (1 - self.transitions.diag().mean()) * ~self.habits.any()
        return (self.log_shares.median() - self.log_shares).clamp(-most, most)

    def calibrated(self, logits: Tensor) -> Tensor:
        """For the true class."""
        return self.scale * logits + self.bias

    def odds_wrong(self, calibrated: Tensor, labels: Tensor) -> Tensor:
        """The log-odds [N] that each label is wrong."""
        odds, by_label = [], (self.transitions.T + _TINY).log()
        for block, own in zip(calibrated.split(_BLOCK), labels[:, None].split(_BLOCK), strict=True):
            joint = block + by_label[own[:, 0]]
            odds.append(joint.scatter(1, own, -torch.inf).logsumexp(1) - joint.gather(1, own)[:, 0])
        return torch.cat(odds)

    def picked(self, calibrated: Tensor) -> Tensor:
        """[N, K]: the chance that a sample would be reviewed, if it had each label.

        People review from the top of the ranking. How far down they went is fitted, and how much they picked at random.
        """
        doubt, luck = calibrated.amax(1, keepdim=True) - calibrated, (3 * self.review_luck).sigmoid()
        return luck + (1 - luck) * (2 * (doubt - 3 * self.review_cut)).clamp(-30, 12).sigmoid()

    def _log_likelihood(self, calibrated: Tensor, given: Labelled) -> Tensor:
        labels, probs, transitions = given.labels[:, None], softmax(calibrated), self.transitions
        chances = (probs * transitions.T[given.labels]).sum(1)
        if given.reviewed.any():
            # A review tells the true class. The label that it replaced is gone, but was one that got picked.
            picked = self.picked(calibrated)
            if_reviewed = probs.gather(1, labels)[:, 0] * (transitions[given.labels] * picked).sum(1)
            chances = if_reviewed.where(given.reviewed, chances * (1 - picked.gather(1, labels)[:, 0]))
        return (chances + _TINY).log().sum()

    def _log_prior(self) -> Tensor:
        """Worth a few samples. It settles what a small set leaves open, in favour of right labels."""
        rates = 3 * torch.stack([self.slip, self.review_luck])
        normal = torch.cat([self.shift * self.bias_units / self.bias_spread, self.sharpness[None], 2 * self.evenness])
        return (0.5 * logsigmoid(rates) + 3 * logsigmoid(-rates)).sum() - normal.square().sum() / 2


def softmax(logits: Tensor) -> Tensor:
    """With no chance so small that it underflows, which would slow a CPU down."""
    return (logits - logits.detach().amax(1, keepdim=True)).clamp_min(-40).softmax(1)


def _possible_habits(logits: Tensor, given: Labelled) -> tuple[Tensor, Tensor]:
    """bool [K, K]: which labels are surely, or likely, common on the surer half of what the model takes for a class."""
    lead, first = leads.lengths(logits), logits.argmax(1)
    counts = torch.zeros(given.num_classes, given.num_classes)
    for predicted in first.unique():
        rows = first == predicted
        counts[predicted] = given[rows & (lead >= lead[rows].median())].sizes
    totals, own = counts.sum(1, keepdim=True), counts.diag()[:, None]
    usual = counts.fill_diagonal_(0).sum() / totals.sum() / (given.num_classes - 1)
    chance = binom.sf(counts.numpy() - 1, totals.numpy(), min(_HABIT + usual.item(), 1))
    # A label that is as common there as the class's own is no mistake, but a second name for it.
    is_minority = own - counts > 1.5 * (own + counts).sqrt()
    sure = torch.from_numpy(chance < 0.01 / given.num_classes) & is_minority
    return sure, sure | (torch.from_numpy(chance < 0.05) & (own > counts) & (counts > 1))
