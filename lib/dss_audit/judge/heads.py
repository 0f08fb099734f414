"""DSS on frozen features: linear heads, each of which judges only the samples that it never saw."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from dss.config import Config
from dss.data.split import Split, Splits
from dss.train.run import Run
from dss_audit.judge.labelled import Labelled
from dss_audit.judge.training import HISTORY_BYTES, dss_config, train_epoch
from dss_io.batches import Resident
from dss_io.progress import progress_bar

EPOCHS = 20
_NORM = 4.0  # of a typical feature vector; at 1 the bias would learn far faster than the weights


def dss_heads(
    inputs: Tensor, given: Labelled, folds: Tensor, epochs: int, seed: int, scratch: Path
) -> tuple[Tensor, Tensor]:
    """For the coordinates `inputs` [N, R + 1]: held-out logits [N, K], and the mean of the folds' heads [R + 1, K]."""
    scale = _NORM / (inputs[:, :-1].norm(dim=1).double().square().mean().sqrt().item() or 1)
    samples, classes = (
        Split(Resident(inputs[:, :-1] * scale), given.labels.numpy()),
        [*map(str, range(given.num_classes))],
    )
    heads, logits, num_folds = [], torch.empty(len(given), given.num_classes), int(folds.max()) + 1
    with progress_bar(num_folds * epochs, "Training") as bar:
        for fold in range(num_folds):
            rows = np.flatnonzero(folds.numpy() != fold)
            config = _config(given.reviewed.numpy()[rows], len(given), given.num_classes, epochs, seed)
            run = Run(config, Splits(samples.take(rows), None, {}, classes), torch.device("cpu"))
            weight, bias = _mean_head(run, scratch, bar)
            heads.append(torch.cat([weight.T * scale, bias[None]]))
            logits[folds == fold] = inputs[folds == fold] @ heads[-1]
    return logits, torch.stack(heads).mean(0)


def _config(reviewed: np.ndarray, count: int, num_classes: int, epochs: int, seed: int) -> Config:
    """About ten steps an epoch, so that 200 samples train as far as 50,000. More classes each get less gradient."""
    return dss_config(
        reviewed,
        backbone="linear",
        seed=seed,
        epochs=epochs,
        warmup=max(1, epochs // 5),
        batch_size=min(max(count // 12, 8), 4096),
        lr=3 * (num_classes / 10) ** 0.7 / _NORM**2,
        weight_decay=0.4 * (10 / num_classes) ** 0.5 / count * _NORM**2,
    )


def _mean_head(run: Run, scratch: Path, bar: tqdm) -> tuple[Tensor, Tensor]:
    """Weight and bias with MDA folded in, averaged over the epochs from the end of the warm-up on."""
    head, mda = run.learners[0].network.head, run.learners[0].dss.mda
    assert mda is not None
    weights, biases = [], []
    run.limit_history(HISTORY_BYTES, scratch)
    while not run.finished:
        train_epoch(run)
        bar.update()
        if run.epoch >= run.config.warmup:
            weights.append(head.weight.detach().clone())
            biases.append(head.bias.detach() + (mda.prior / mda.marginal.clamp_min(1e-30)).log())
    return torch.stack(weights).mean(0), torch.stack(biases).mean(0)
