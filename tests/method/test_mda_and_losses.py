import numpy as np
import pytest
import torch
import torch.nn.functional as F

import dss
from dss.method.losses import contrastive_loss, mixup, pseudo_labels


@pytest.mark.parametrize("prior", [None, [5, 3, 1, 1]])
def test_mda_follows_equation_9(prior):
    rng, mda, marginal = np.random.default_rng(0), dss.MDA(4, 0.9, prior), np.full(4, 0.25)
    for _ in range(20):
        probs = rng.dirichlet([3, 1, 1, 0.2], size=8)
        marginal = 0.9 * marginal + 0.1 * probs.mean(0)
        expected = probs * np.array(prior or 1) / marginal
        mda.update(torch.tensor(probs))
        np.testing.assert_allclose(mda.adjust(torch.tensor(probs)), expected / expected.sum(1, keepdims=True), 1e-5)


def test_mda_survives_a_class_that_is_never_predicted():
    mda, probs = dss.MDA(3, momentum=0), torch.tensor([[0.5, 0.5, 0.0]])
    mda.update(probs)
    assert torch.allclose(mda.adjust(probs), probs)


@pytest.mark.parametrize("prior", [[1, 1], [1, -1, 1], [0, 0, 0], [1, 1, float("nan")]])
def test_mda_refuses_a_bad_prior(prior):
    with pytest.raises(ValueError, match="prior"):
        dss.MDA(3, prior=prior)


@pytest.mark.parametrize("seed", range(5))
def test_ccs_loss_is_cross_entropy_over_a_really_reduced_class_set(seed):
    torch.manual_seed(seed)
    logits, labels, excluded = (
        (5 * torch.randn(16, 6)).requires_grad_(),
        torch.randint(6, (16,)),
        torch.rand(16, 6) < 0.5,
    )
    excluded[0] = True
    expected = []
    for row, label, out in zip(logits, labels.tolist(), excluded, strict=True):
        kept = [c for c in range(6) if c == label or not out[c]]
        expected.append(F.cross_entropy(row[kept], torch.tensor(kept.index(label))))
    loss, expected = dss.ccs_loss(logits, labels, excluded), torch.stack(expected)
    torch.testing.assert_close(loss, expected)
    (gradient,) = torch.autograd.grad(loss.sum(), logits)
    torch.testing.assert_close(gradient, torch.autograd.grad(expected.sum(), logits)[0])
    assert not gradient[excluded & ~F.one_hot(labels, 6).bool()].any()


def test_pseudo_labels_sharpen_and_do_not_underflow():
    torch.testing.assert_close(pseudo_labels(torch.tensor([[0.25, 0.75]]), 2), torch.tensor([[0.1, 0.9]]))
    torch.testing.assert_close(pseudo_labels(torch.full((1, 100), 0.01), 50), torch.full((1, 100), 0.01))


def test_mixup_touches_only_eligible_samples():
    images, share = torch.tensor([0.0, 10, 20, 30]), torch.tensor([0.25, 0.9, 0.5, 0.5])
    mixed, targets = mixup(images, torch.eye(4), share, torch.tensor([False, True, False, True]))
    assert mixed.tolist() == pytest.approx([15, 28, 20, 20])
    torch.testing.assert_close(targets, torch.tensor([[0, 0.75, 0, 0.25], [0, 0.1, 0, 0.9], [0] * 4, [0] * 4]))
    assert not mixup(images, torch.eye(4), share, torch.zeros(4, dtype=torch.bool))[1].any()


def test_contrastive_loss_is_simclr():
    z = np.random.default_rng(0).normal(size=(8, 5))
    unit = z / np.linalg.norm(z, axis=1, keepdims=True)
    e = np.exp(unit @ unit.T / 0.05)
    expected = np.mean([-np.log(e[i, (i + 4) % 8] / np.delete(e[i], i).sum()) for i in range(8)])
    assert contrastive_loss(torch.tensor(z), 0.05).item() == pytest.approx(expected)
