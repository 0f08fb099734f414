"""Labelled samples, whatever they were read from."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from dss_audit.read.labels import spellings
from dss_audit.read.names import some

_CLASSES_DESCRIBED = 20
_FEWEST_PLACEHOLDERS = 5  # fewer test images may be of one class by chance


@dataclass(eq=False)
class Samples:
    """`table` has the columns path (the name shown to the user), picture, label, split, reviewed and was_issue.

    `reviewed` marks the labels that a person has confirmed, and `was_issue` those that the last round
    flagged. `digest`, a hex checksum of the content, comes with
    features that were given, and with embedding otherwise.

    The index numbers the samples as they were given: it holds their rows in `features`, where those were given.
    """

    table: pd.DataFrame
    skipped: list[tuple[str, str]] = field(default_factory=list)  # name, reason
    notices: list[str] = field(default_factory=list)
    features: np.ndarray | None = None
    name: str = ""  # of the data set
    origin: str = ""  # where the labels were found
    may_be_shards: bool = False  # the labels are numbered folders, and nothing else says that those are classes

    @classmethod
    def of(cls, **columns: object) -> "Samples":
        """From the columns of `table`. Unless they say otherwise, the samples are for training and not reviewed."""
        given = {"split": "train", "reviewed": False, "was_issue": False} | columns
        cells = {
            name: pd.Series(each, dtype=object) if isinstance(each, list) else each for name, each in given.items()
        }
        table = pd.DataFrame(cells)[["path", "picture", "label", "split", "reviewed", "was_issue"]]
        return cls(table.astype(object).astype({"reviewed": bool, "was_issue": bool}))

    @property
    def train(self) -> pd.DataFrame:
        return self.table[self.table.split == "train"]

    @property
    def classes(self) -> list[str]:
        """Of the training images: in numeric order if all are whole numbers, otherwise in the order of their text."""
        labels = sorted(self.train.label.unique())
        return sorted(labels, key=int) if all(re.fullmatch(r"-?[0-9]{1,18}", label) for label in labels) else labels

    def skip(self, reasons: dict[int, str]) -> None:
        self.skipped += zip(self.table.path.loc[list(reasons)], reasons.values(), strict=True)
        self.table = self.table.drop(index=list(reasons))

    def tidy_labels(self) -> None:
        """Give each class one spelling, and skip the samples that have no label."""
        self.table["label"] = self.table.label.map(spellings(self.table.label.unique())).astype(object)
        self.skip(dict.fromkeys(self.table.index[self.table.label == ""], "it has no label"))

    def skip_placeholders(self) -> None:
        """Competitions fill the labels of their held-out tables with one value."""
        classes = set(self.train.label)
        for split in ("val", "test") if len(classes) > 1 else ():
            rows = self.table[self.table.split == split]
            if "-1" not in classes and rows.label.eq("-1").any():
                rows = rows[rows.label == "-1"]
            if rows.label.nunique() != 1 or rows.reviewed.any():
                continue
            label = rows.label.iloc[0]
            is_chance = split == "val" or len(rows) < (2 if label == "0" else _FEWEST_PLACEHOLDERS)
            if (label in classes and is_chance) or all(_is_in_path(label, each) for each in rows.picture):
                continue
            self.skip(dict.fromkeys(rows.index, f"its {split} label {label!r} seems to be a placeholder"))
            if label in classes:
                self.notices.append(f"If the test images really all are {label!r}, call their split val.")

    def describe(self) -> str:
        """What was understood, for the user to check before any work."""
        sizes, splits, classes = self.train.label.value_counts(), self.table.split.value_counts(), self.classes
        listed = [f"{label} ({sizes[label]:,})" for label in classes[:_CLASSES_DESCRIBED]]
        if rest := classes[_CLASSES_DESCRIBED:]:
            listed.append(f"and {len(rest):,} more, of {sizes[rest].min():,} to {sizes[rest].max():,} each")
        lines = [
            f"{self.name}: {len(self.table):,} {'images' if self.features is None else 'rows of features'}"
            + (f", labelled by {self.origin}" if self.origin else ""),
            "Splits: " + ", ".join(f"{name} {splits[name]:,}" for name in ("train", "val", "test") if name in splits),
            f"{len(classes):,} classes: {', '.join(listed)}",
        ]
        if reviewed := self.table.reviewed.sum():
            lines.append(f"Reviewed: {reviewed:,}")
        skipped = defaultdict(list)
        for name, reason in self.skipped:
            skipped[reason].append(name)
        lines += [f"Skipped {len(names):,} ({reason}): {some(names, 1)}" for reason, names in list(skipped.items())[:8]]
        return "\n  ".join([*lines, *self.notices])


def _is_in_path(label: str, path: object) -> bool:
    return isinstance(path, Path) and (label in path.parts or (not label.isdecimal() and path.name.startswith(label)))
