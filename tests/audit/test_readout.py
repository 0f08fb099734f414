import numpy as np
import pytest
import torch
from scipy.spatial.distance import mahalanobis
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from dss_audit.judge.labelled import Labelled
from dss_audit.judge.readout import Discriminant, Readout


def outputs_of(size, num_classes=4):
    rng, labels = np.random.default_rng(0), np.arange(size * num_classes) % num_classes
    mixing = np.eye(num_classes) + 0.3 * rng.standard_normal((num_classes, num_classes))
    outputs = (np.eye(num_classes)[labels] + 0.4 * rng.standard_normal((len(labels), num_classes))) @ mixing
    return torch.tensor(outputs, dtype=torch.float32), torch.eye(num_classes)[labels], labels


def test_the_discriminant_is_scikit_learns():
    outputs, targets, labels = outputs_of(2000)
    ours = Discriminant(outputs, targets)
    theirs = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=1 / 3).fit(outputs, labels)
    chances = (1.5 * (outputs @ ours.weight + ours.bias)).softmax(1)  # its shrinkage keeps the total variance
    np.testing.assert_allclose(chances, theirs.predict_proba(outputs), atol=2e-3)


def test_no_sample_is_part_of_the_means_that_judge_it():
    outputs = outputs_of(4)[0]
    targets = torch.tensor(np.random.default_rng(1).dirichlet([0.3] * 4, 16), dtype=torch.float32)
    discriminant, points, weights = Discriminant(outputs, targets), (outputs - outputs.mean(0)).numpy(), targets.numpy()
    for row, logits in enumerate(discriminant.held_out(outputs, targets).numpy()):
        others = np.arange(16) != row
        means = weights[others].T @ points[others] / (weights[others].sum(0)[:, None] + 1)
        distances = np.array([mahalanobis(points[row], mean, discriminant.precision) ** 2 for mean in means])
        np.testing.assert_allclose(logits - logits[0], (distances[0] - distances) / 2, atol=1e-3)


@pytest.mark.parametrize(("size", "num_classes", "mixes"), [(1000, 4, True), (3, 60, False)])
def test_new_outputs_are_read_like_the_held_out_ones(size, num_classes, mixes):
    outputs, targets, labels = outputs_of(size, num_classes)
    given = Labelled(torch.tensor(labels), torch.zeros(len(labels), dtype=torch.bool), num_classes)
    logits, weight, bias = Readout(outputs, targets, given).fit(outputs, targets)
    np.testing.assert_allclose((outputs @ weight + bias).softmax(1), logits.softmax(1), atol=0.01)
    assert bool((weight - weight.diag().diag()).any()) == mixes
