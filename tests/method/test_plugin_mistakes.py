"""What people get wrong in their own loops, and what must go on working."""

import copy
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

import dss
from dss.method.selection import Selection

N, K, B = 240, 4, 24


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def problem(classes=K):
    """True classes, and labels of which the first quarter is wrong."""
    true = torch.randint(classes, (N,))
    return true, torch.where(torch.arange(N) < N // 4, (true + 1) % classes, true)


def logits_of(true, classes=K):
    """A network that has learnt the true classes."""
    return 6 * F.one_hot(true, classes) + torch.randn(len(true), classes) / 2


def epoch(selection, true, labels, order=None, name=lambda step, rows: rows):
    for step, rows in enumerate((torch.randperm(N) if order is None else order).split(B)):
        selection.loss(logits_of(true[rows], selection.probs.shape[1]), labels[rows], name(step, rows))
    selection.end_epoch()


def assert_same(first, second):
    torch.testing.assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)


def test_the_plugin_is_the_selection_that_the_library_trains_with():
    (true, labels), both = problem(), (dss.DSS(N, K, 2), Selection(N, K, 2))
    for selection in both:
        torch.manual_seed(1)
        for _ in range(6):
            epoch(selection, true, labels)
    assert_same(*both)
    assert torch.equal(both[0].selected, true == labels)


@pytest.mark.parametrize("bad", [torch.inf, torch.nan])
@pytest.mark.parametrize("epochs", [0, 2])
def test_a_non_finite_batch_leaves_no_trace(bad, epochs):
    (true, labels), selection = problem(), dss.DSS(N, K, 1)
    for _ in range(epochs):
        epoch(selection, true, labels)
    before, logits = copy.deepcopy(selection), logits_of(true[:B])
    logits[3, 1] = bad
    selection.loss(logits, true[:B], torch.arange(B))
    assert_same(selection, before)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_validation_batches_change_nothing(mode):
    (true, labels), selection = problem(), dss.DSS(N, K, 1)
    epoch(selection, true, labels)
    before = copy.deepcopy(selection)
    with mode():
        assert selection.loss(torch.randn(B, K), true[-B:], torch.arange(B)).isfinite()
    assert_same(selection, before)
    with pytest.raises(RuntimeError, match="without a training batch"):
        selection.end_epoch()


@pytest.mark.parametrize("classes", [2, 4, 50])
@pytest.mark.parametrize(
    ("name", "order", "message"),
    [
        (lambda step, rows: torch.arange(B), None, "positions in the batch"),
        (lambda step, rows: torch.arange(B), torch.arange(N), "positions in the batch"),
        (lambda step, rows: step * B + torch.arange(B), None, "running count"),
        (lambda step, rows: rows + 30, None, "random_split"),
        (lambda step, rows: rows - 1, None, "Got -1, but indices must be"),
    ],
)
def test_indices_that_name_no_fixed_sample_are_refused(name, order, message, classes):
    (true, labels), selection = problem(classes), dss.DSS(N, classes)
    with pytest.raises(ValueError, match=message):
        for _ in range(2):
            epoch(selection, true, labels, order, name)


@pytest.mark.parametrize("label", [2.9, -1, K, torch.nan])
def test_labels_that_are_no_class_are_refused(label):
    with pytest.raises(ValueError, match="labels must be whole numbers from 0 to 3"):
        dss.DSS(N, K).loss(torch.randn(2, K), torch.tensor([1.0, label]), [0, 1])


def test_a_missing_end_epoch_is_named():
    (true, labels), selection = problem(), dss.DSS(N, K)
    with pytest.raises(RuntimeError, match=r"Call end_epoch\(\) after each epoch"):
        for rows in torch.arange(N).repeat(10).split(B):
            selection.loss(logits_of(true[rows]), labels[rows], rows)


def test_mixup_as_two_calls_is_refused():
    (true, labels), selection = problem(), dss.DSS(N, K)
    for rows in torch.randperm(N).split(B):
        for targets in labels[rows], labels[rows.roll(1)]:
            selection.loss(logits_of(true[rows]), targets, rows)
    with pytest.raises(ValueError, match="For MixUp, call loss"):
        selection.end_epoch()


def test_relabelling_everything_and_sampling_with_replacement_work():
    (true, _), selection = problem(), dss.DSS(N, K, 1)
    for labels in torch.randint(K, (N,)), true, (true + 1) % K, true:
        epoch(selection, true, labels, torch.randint(N, (5 * N,)))
    assert selection.selected.float().mean() > 0.98


def test_soft_labels_give_torchs_cross_entropy_over_the_candidates():
    logits, excluded = torch.randn(B, K, requires_grad=True), torch.rand(B, K) < 0.5
    hard = torch.randint(K, (2, B))
    torch.testing.assert_close(
        dss.ccs_loss(logits, F.one_hot(hard[0], K).float(), excluded), dss.ccs_loss(logits, hard[0], excluded)
    )
    soft = 0.7 * F.one_hot(hard[0], K) + 0.3 * F.one_hot(hard[1], K)
    losses, kept = dss.ccs_loss(logits, soft, excluded), ~excluded | (soft > 0)
    expected = [F.cross_entropy(z[keep], y[keep]) for z, y, keep in zip(logits, soft, kept, strict=True)]
    torch.testing.assert_close(losses, torch.stack(expected))
    assert not torch.autograd.grad(losses.sum(), logits)[0][~kept].any()


def test_under_mixup_each_sample_is_judged_by_its_own_label():
    (true, labels), selection = problem(), dss.DSS(N, K, 1)
    for _ in range(20):
        for rows in torch.randperm(N).split(B):
            share = torch.rand(())
            logits, soft = (
                torch.lerp(each.roll(1, 0), each, share)
                for each in (logits_of(true[rows]), F.one_hot(labels[rows], K).float())
            )
            selection.loss(logits, soft, rows)
        selection.end_epoch()
    assert torch.equal(selection.labels, labels)
    assert (selection.selected == (true == labels)).float().mean() > 0.85  # a partner can vouch for it


@pytest.mark.parametrize("labels", [torch.zeros(B), torch.zeros(B, K)])
def test_a_step_never_waits_for_the_device(labels):
    """The meta device holds no values, so reading one fails."""
    selection, (logits, labels, indices) = (
        dss.DSS(N, K).to("meta"),
        (each.to("meta") for each in (torch.zeros(B, K), labels, torch.arange(B))),
    )
    loss = selection.loss(logits, labels, indices)
    with pytest.raises(RuntimeError, match="meta"):
        loss.item()


def test_a_state_saved_just_before_end_epoch_resumes():
    (true, labels), first, second = problem(), dss.DSS(N, K, 1), dss.DSS(N, K, 1)
    first.loss(logits_of(true), labels, torch.arange(N))
    second.load_state_dict(first.state_dict())
    first.end_epoch(), second.end_epoch()
    assert_same(first, second)


RANK = """
import sys, torch, dss
from pathlib import Path
rank, folder = int(sys.argv[1]), Path(sys.argv[2])
torch.distributed.init_process_group("gloo", (folder / "meeting").as_uri(), rank=rank, world_size=2)
logits, labels = torch.load(folder / "given.pt")
selection = dss.DSS(*logits.shape[1:], warmup=2, momentum=0.8)
for predictions in logits:
    for rows in torch.arange(len(labels)).split(24):
        rows = rows.chunk(2)[rank]
        selection.loss(predictions[rows], labels[rows], rows)
    selection.end_epoch()
torch.save(selection.state_dict(), folder / f"{rank}.pt")
torch.distributed.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_ranks_select_as_one_process_would(tmp_path, monkeypatch):
    logits, labels, alone = torch.randn(6, N, K).cumsum(0), torch.randint(K, (N,)), dss.DSS(N, K, 2, momentum=0.8)
    torch.save((logits, labels), tmp_path / "given.pt")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    ranks = [subprocess.Popen([sys.executable, "-c", RANK, str(rank), tmp_path]) for rank in range(2)]
    for predictions in logits:
        for rows in torch.arange(N).split(B):
            alone.loss(predictions[rows], labels[rows], rows)
        alone.end_epoch()
    assert [rank.wait(120) for rank in ranks] == [0, 0] and alone.excluded.any()
    for rank in range(2):
        torch.testing.assert_close(torch.load(tmp_path / f"{rank}.pt"), alone.state_dict())
