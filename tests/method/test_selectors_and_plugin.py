import io

import numpy as np
import pymannkendall
import pytest
import torch
import torch.nn.functional as F

import dss
from dss.method import selectors


def test_dist_ct_and_their_union_follow_their_definitions():
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=40)
    drift = rng.normal(size=(40, 3)) * np.linspace(0, 4, 15)[:, None, None]
    history = torch.tensor(drift + rng.normal(size=(15, 40, 3))).float().softmax(2).numpy()
    dist, ct = selectors.DIST(40, 0.8), selectors.CT(40, 3, 0.01)
    union, threshold = selectors.Either(selectors.DIST(40, 0.8), selectors.CT(40, 3, 0.01)), 0
    for probs in history:
        threshold = 0.8 * threshold + 0.2 * probs.max(1)
        chosen = [selector(torch.tensor(probs), torch.tensor(labels)).numpy() for selector in (dist, ct, union)]
    by_dist = history[-1][range(40), labels] > threshold
    by_ct = np.array(
        [
            all(pymannkendall.original_test(history[:, i, y] - history[:, i, c]).z > 2.3263 for c in {0, 1, 2} - {y})
            for i, y in enumerate(labels)
        ]
    )
    assert by_ct.any() and (by_ct != by_dist).any()
    np.testing.assert_equal(chosen, [by_dist, by_ct, by_dist | by_ct])


def test_gmm_keeps_the_low_loss_mode_and_everything_when_losses_are_equal():
    confidence = torch.cat([torch.linspace(0.8, 0.99, 30), torch.linspace(0.01, 0.03, 20)])
    labels = torch.zeros(50, dtype=torch.long)
    assert selectors.gmm(torch.stack([confidence, 1 - confidence], 1), labels).tolist() == [True] * 30 + [False] * 20
    assert selectors.gmm(torch.full((50, 2), 0.5), labels).all()


def feed(selection, epochs, seed=0):
    generator = torch.Generator().manual_seed(seed)
    for _ in range(epochs):
        loss = selection.loss(torch.randn(20, 3, generator=generator), torch.arange(20) % 3, torch.arange(20))
        selection.end_epoch()
    return loss


def test_warmup_is_plain_cross_entropy_and_ends_on_time():
    selection = dss.DSS(20, 3, warmup=3)
    feed(selection, 2)
    logits, labels = torch.randn(20, 3, generator=torch.Generator().manual_seed(1)), torch.arange(20) % 3
    torch.testing.assert_close(selection.loss(logits, labels, torch.arange(20)), F.cross_entropy(logits, labels))
    selection.end_epoch()
    assert not selection.selected.all()


def test_state_dict_resumes_through_a_file():
    def make():
        return dss.DSS(20, 3, warmup=2, selector=selectors.Either(selectors.DIST(20), selectors.CT(20, 3)), alpha=0.4)

    first, second, file = make(), make(), io.BytesIO()
    feed(first, 5)
    feed(second, 7, seed=9)  # its own past must not survive the loading
    torch.save(first.state_dict(), file)
    file.seek(0)
    second.load_state_dict(torch.load(file, weights_only=True))
    assert feed(first, 3, seed=1) == feed(second, 3, seed=1)
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)
    assert first.excluded.any()


def test_a_sample_that_never_came_stays_selected():
    selection = dss.DSS(25, 3, warmup=1)
    feed(selection, 6)
    assert selection.selected[20:].all() and not selection.excluded[20:].any()


def test_an_empty_selection_gives_zero_loss_and_gradient():
    selection = dss.DSS(20, 3, warmup=1, selector=lambda probs, labels: labels < 0)
    feed(selection, 1)
    logits = torch.ones(20, 3, requires_grad=True)
    loss = selection.loss(logits, torch.arange(20) % 3, torch.arange(20))
    loss.backward()
    assert loss == 0 and not logits.grad.any()


def test_mistakes_are_named():
    with pytest.raises(ValueError, match=r"logits \[B, 4\]"):
        feed(dss.DSS(20, 4), 1)
    with pytest.raises(ValueError, match="selector must return bool"):
        feed(dss.DSS(20, 3, selector=lambda probs, labels: labels), 1)
