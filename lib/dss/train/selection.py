"""The selection that a config describes."""

import copy

import numpy as np

from dss.config import Config
from dss.data.split import Splits
from dss.method import selectors
from dss.method.selection import Selection


def build_dss(config: Config, splits: Splits) -> Selection:
    num_samples, num_classes = len(splits.train), len(splits.classes)
    return Selection(
        num_samples,
        num_classes,
        config.warmup,
        selector=_selector(config, num_samples, num_classes),
        mda=config.mda,
        momentum=config.mda_momentum,
        prior=_prior(config, splits) if config.mda else None,
        ccs=config.ccs,
        alpha=config.alpha,
    )


def _selector(config: Config, num_samples: int, num_classes: int) -> selectors.Selector:
    match config.selector:
        case "none":
            return selectors.everything
        case "base":
            return selectors.base
        case "gmm":
            return selectors.gmm
        case "dist":
            return selectors.DIST(num_samples, config.dist_momentum)
        case "ct":
            return selectors.CT(num_samples, num_classes, config.ct_alpha)
        case "dist+ct":
            dist = selectors.DIST(num_samples, config.dist_momentum)
            return selectors.Either(dist, selectors.CT(num_samples, num_classes, config.ct_alpha))
    custom = config.selector.source
    # A copy, since runs must not share its memory.
    return custom(num_samples, num_classes) if isinstance(custom, type) else copy.deepcopy(custom)


def _prior(config: Config, splits: Splits) -> list[float] | None:
    if config.prior == "uniform":
        return None
    if isinstance(config.prior, tuple):
        return list(config.prior)
    if config.prior == "labels":
        labels = splits.train.labels
    elif splits.val is None:
        raise ValueError("prior 'estimated' needs held-out samples: raise val_fraction or train_size")
    else:  # the paper's small clean validation set
        labels = splits.val.labels if splits.val.true_labels is None else splits.val.true_labels
    # At zero, a class that a small sample happens to miss could never be selected.
    return np.bincount(labels, minlength=len(splits.classes)).clip(min=1).astype(float).tolist()
