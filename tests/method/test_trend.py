import math

import numpy as np
import pymannkendall
import pytest
import torch
from scipy import stats

import dss
from dss.method.trend import MannKendall


def equations_1_to_4(x):
    n = len(x)
    s = sum(int(x[j] > x[k]) - int(x[j] < x[k]) for j in range(1, n) for k in range(j))
    deviation = math.sqrt(n * (n - 1) * (2 * n + 5) / 18)
    return (s - 1) / deviation if s > 0 else (s + 1) / deviation if s < 0 else 0


@pytest.mark.parametrize("epochs", [0, 1, 2, 3, 17, 60])
def test_matches_the_printed_sums_with_ties(epochs):
    series = np.random.default_rng(epochs).integers(5, size=(epochs, 4, 3), dtype=np.uint8)
    expected = [[equations_1_to_4(series[:, i, c]) for c in range(3)] for i in range(4)]
    np.testing.assert_allclose(dss.mann_kendall_z(series), expected, rtol=1e-6)


@pytest.mark.parametrize("seed", range(10))
def test_matches_pymannkendall_without_ties(seed):
    rng = np.random.default_rng(seed)
    series = rng.normal(size=40) + rng.normal() * np.linspace(0, 2, 40)
    assert dss.mann_kendall_z(series).item() == pytest.approx(pymannkendall.original_test(series).z, rel=1e-6)


@pytest.mark.parametrize("alpha", [0.01, 0.1, 0.5])
def test_rising_is_the_one_sided_test_after_every_epoch(alpha):
    series = torch.randn(12, 50, generator=torch.Generator().manual_seed(0)).cumsum(0)
    trend = MannKendall(50)
    for n, values in enumerate(series, 1):
        trend.update(values)
        expected = [equations_1_to_4(one[:n].tolist()) > stats.norm.ppf(1 - alpha) for one in series.T]
        assert trend.rising(alpha).tolist() == expected


def test_tiny_probabilities_are_not_ties():
    trend = MannKendall(1)
    for epoch in range(10):
        trend.update(torch.tensor([1e-30 * (1 + epoch / 1000)]))
    assert trend.s.item() == 45


def test_nan_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        dss.mann_kendall_z([1, math.nan])


def test_blocks_and_groups_of_epochs_change_nothing(monkeypatch):
    series = np.random.default_rng(0).integers(5, size=(20, 11, 3))
    whole = dss.mann_kendall_z(series)
    monkeypatch.setattr("dss.method.trend._CPU_BLOCK", 7)
    monkeypatch.setattr("dss.method.trend._GROUP_BYTES", 600)
    assert torch.equal(dss.mann_kendall_z(series), whole)
