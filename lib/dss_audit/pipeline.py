"""From labelled images to a model, a ranked list of wrong labels and a review page: read, embed, judge, write."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dss.backbones.network import Encoder, Network
from dss.backbones.pretrained import build_encoder
from dss.config import PIXELS, Config
from dss_audit import embed, needs
from dss_audit.judge import checks, heads, leaks, pixels
from dss_audit.judge import finetune as tuning
from dss_audit.judge.study import Study
from dss_audit.model import Model, feature_encoder
from dss_audit.read.inputs import read
from dss_audit.read.samples import Samples
from dss_audit.result import Result
from dss_audit.spreadsheet import guard
from dss_audit.write import outputs, page
from dss_io.devices import choose_device
from dss_io.embedding import default_cache_dir
from dss_io.parameters import convert
from dss_io.progress import say

Method = Literal["dss", "dss+"]


def fit(
    data: Any,
    labels: Any = None,
    *,
    out: str | os.PathLike,
    path_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    split_column: str | None = None,
    image_root: str | os.PathLike | None = None,
    name: str | None = None,
    backbone: str = embed.DEFAULT,
    weights: str | os.PathLike | None = None,
    image_size: int | None = None,
    finetune: bool = False,
    method: Method = "dss",
    epochs: int | None = None,
    lr: float | None = None,
    seed: int = 1,
    device: str = "auto",
    cache_dir: str | os.PathLike | None = None,
) -> Result:
    """Train on `data`, and write into `out` the ranked labels, a page for reviewing them, and the model.

    `data` is a folder, a table, a data set, or an array of images or features with `labels`. By default a linear head
    is trained on the frozen `backbone`; `finetune` then trains the backbone too, with `method` at learning rate `lr`.
    docs/own-data.md explains every argument.
    """
    finetune, method = convert("finetune", finetune, bool), convert("method", method, Method)
    if not finetune and (method != "dss" or lr is not None):
        raise ValueError("method and lr are settings of fine-tuning: add finetune=True")
    asked = Config(  # validates the values
        backbone="linear" if backbone == PIXELS else backbone,
        weights=str(Path(weights).expanduser()) if weights else None,
        image_size=image_size,
        epochs=(tuning.EPOCHS if finetune else heads.EPOCHS) if epochs is None else epochs,
        warmup=1,
        lr=tuning.LEARNING_RATE if lr is None else lr,
        seed=seed,
    )
    target, out = choose_device(device), Path(out).expanduser().absolute()

    columns: dict[str, Any] = {"path_column": path_column, "label_column": label_column, "split_column": split_column}
    samples = read(data, labels, **columns, image_root=image_root, name=name)
    say(samples.describe())
    said = len(samples.notices)
    if finetune and (samples.features is not None or backbone == PIXELS):
        raise ValueError("finetune needs images and a pretrained backbone")
    checks.refuse_unusable(samples, asked.epochs)
    outputs.prepare(out)

    encoder, head_epochs = _encoder(samples, backbone, asked), heads.EPOCHS if finetune else asked.epochs
    say(needs.plan(samples, encoder, head_epochs, finetune * asked.epochs, target, out))
    features, flat = _embed(samples, encoder, cache_dir, target)
    checks.refuse_unusable(samples, asked.epochs)

    held_out_copies = leaks.skip_copies_of_held_out(samples, features)
    checks.refuse_unusable(samples, asked.epochs)
    study = Study(samples, features, flat)
    train, classes, network = study.train, study.classes, Network(encoder, len(study.classes))
    frozen = study.cross_fit(head_epochs, asked.seed, out)
    networks, logits, network.head = [network], frozen.logits, frozen.head
    if finetune:
        config = tuning.finetune_config(asked.but(image_size=encoder.size), method, train.reviewed.to_numpy(), target)
        tuned = tuning.finetune(
            config, frozen.linear_head, frozen.linear_logits, list(train.picture), study.labels, classes, out, target
        )
        if tuned.is_worse_than(logits[study.items], study.labels):
            samples.notices.append("Fine-tuning made the model worse, so the frozen one was kept. Try a lower lr.")
        else:
            networks, logits = tuned.networks, (logits + study.per_item(tuned.logits)) / 2
    found = study.findings(logits, frozen)
    model = Model(networks, classes, backbone if samples.features is None else None, target)
    result = Result(
        out,
        _held_out_accuracy(model, samples.table, None if finetune else features),
        checks.notices(samples, found.unjudged, found.similar_classes),
        found.issues,
        pd.DataFrame(samples.skipped, columns=["path", "reason"], dtype=object),
        model,
        found.held_out_issues,
        held_out_copies,
        found.similar_classes,
        found.noise_range,
        found.can_tell,
        int(train.reviewed.sum()),
        found.typical,
    )

    tables = {outputs.ISSUES: result.issues, outputs.HELD_OUT: result.held_out_issues, outputs.SKIPPED: result.skipped}
    files = {outputs.REPORT: page.render(result, samples).encode(), outputs.MODEL: model.to_bytes()}
    kept = outputs.write(out, {file: _csv(table) for file, table in tables.items()} | files)
    say("\n".join([*result.notices[said:], *kept, f"{result.summary} Open {out / outputs.REPORT}"]))
    return result


def _encoder(samples: Samples, backbone: str, asked: Config) -> Encoder:
    if samples.features is not None:
        return feature_encoder(samples.features.shape[1])
    size = asked.image_size
    if size is None and backbone == embed.DEFAULT:
        size = embed.default_side(list(samples.train.picture))
    return build_encoder(backbone, True, asked.weights, size)


def _embed(
    samples: Samples, encoder: Encoder, cache_dir: str | os.PathLike | None, device: torch.device
) -> tuple[np.ndarray, Tensor | None]:
    """The samples' features, and those of blank pictures."""
    if samples.features is not None:
        return samples.features, None
    network, cache = Network(encoder, 1), Path(cache_dir).expanduser() if cache_dir else default_cache_dir()
    return embed.read_pictures(samples, network, cache, device), pixels.flat_features(network)


def _held_out_accuracy(model: Model, table: pd.DataFrame, features: np.ndarray | None) -> dict[str, float]:
    """From the frozen `features`, where those are still the model's own."""
    accuracy = {}
    for name, split in table[table.split != "train"].groupby("split"):
        if features is None:
            predicted = model.predict(list(split.picture))
        else:
            logits = model.networks[0].head(torch.as_tensor(features[split.index]))
            predicted = [model.classes[index] for index in logits.argmax(1)]
        accuracy[str(name)] = 100 * float((split.label == predicted).mean())
    return accuracy


def _csv(table: pd.DataFrame) -> bytes:
    return (
        table.astype(object)
        .map(lambda cell: guard(cell) if isinstance(cell, str) else cell)
        .to_csv(index=False)
        .encode()
    )
