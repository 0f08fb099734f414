"""Images or features in memory, with their labels beside them."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from dss_audit.read.labels import as_text
from dss_audit.read.samples import Samples
from dss_io.pictures import as_pictures


def as_features(data: Any) -> np.ndarray | None:
    """`data` as float32 [N, D], unless it is pictures."""
    first = data[0] if isinstance(data, list | tuple) and len(data) else 0
    is_vector = (isinstance(first, list | tuple) and np.ndim(first) == 1) or getattr(first, "ndim", 0) == 1
    if getattr(data, "ndim", 0) != 2 and not is_vector:
        return None
    if isinstance(first, torch.Tensor):
        data = torch.stack(list(data))
    try:
        features = np.asarray(data.detach().cpu().float() if isinstance(data, torch.Tensor) else data, dtype=np.float32)
    except (ValueError, TypeError) as error:
        raise ValueError(f"features must be a dense array of numbers [N, D] ({error})") from None
    if not features.shape[1]:
        raise ValueError(f"features need at least one column, but their shape is {list(features.shape)}")
    if len(bad := np.flatnonzero(~np.isfinite(features).all(1))):
        raise ValueError(f"features must be finite numbers, but row {bad[0]} holds NaN or infinity")
    return features


def read_arrays(data: Any, labels: Any) -> Samples:
    """Without `labels`, the samples have none yet."""
    if not hasattr(data, "__iter__"):
        raise ValueError(f"data must be a folder, a table, a data set or an array, not {type(data).__name__}")
    features = as_features(data := data.tolist() if getattr(data, "dtype", None) == np.dtype(object) else data)
    pictures: list[Any] = as_pictures(data) if features is None else [None] * len(features)
    names = [str(picture if isinstance(picture, Path) else row) for row, picture in enumerate(pictures)]
    texts = [""] * len(names) if labels is None else label_texts(labels, len(names))
    samples = Samples.of(path=names, picture=pictures, label=texts)
    if features is not None:
        samples.features = features
        samples.table["digest"] = [hashlib.sha256(row.tobytes()).hexdigest() for row in features]
    return samples


def read_npz(path: Path, labels: Any, needs_labels: bool) -> Samples:
    with np.load(path, allow_pickle=False) as arrays:
        kinds = [name for name in ("images", "features") if name in arrays]
        if len(kinds) != 1 or (needs_labels and "labels" not in arrays):
            raise ValueError(f"{path} must hold 'labels' and either 'images' or 'features', not {list(arrays)}")
        return read_arrays(arrays[kinds[0]], arrays["labels"] if needs_labels else labels)


def aligned(labels: Any, data: Any) -> Any:
    """In the order of `data`, where pandas' index holds the same rows, or the same paths, in another order."""
    if not isinstance(labels, pd.Series | pd.DataFrame):
        return labels
    if isinstance(data, pd.Series | pd.DataFrame):
        rows = data.index
    elif isinstance(data, list | tuple) and all(isinstance(each, str) for each in data):
        rows = pd.Index(data)
    else:
        return labels
    if rows.equals(labels.index) or len(rows) != len(labels) or set(rows) != set(labels.index):
        return labels
    # An index that just counts may have been made anew, after a shuffle.
    if rows.has_duplicates or any(index.equals(pd.RangeIndex(len(rows))) for index in (rows, labels.index)):
        raise ValueError(
            "data and labels have the same index in different orders. "
            "Give labels.loc[data.index] to pair them by index, or labels.to_numpy() to pair them by position."
        )
    return labels.loc[rows]


def label_texts(labels: Any, count: int) -> list[str]:
    values = np.asarray(labels.cpu() if isinstance(labels, torch.Tensor) else labels, dtype=object)
    if (
        values.ndim == 0
        or values.size != len(values)
        or any(isinstance(each, list | tuple | set) for each in values.flat)
    ):
        raise ValueError(f"labels must be one label per sample, not of shape {values.shape} or lists")
    if len(values) != count:
        raise ValueError(f"there are {count} samples but {len(values)} labels")
    return [as_text(value.item() if isinstance(value, torch.Tensor) else value) for value in values.flat]
