"""One data set under judgement. Copies that share a label are one item: they are trained on and judged once."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dss_audit.judge import checks, classifier, pixels
from dss_audit.judge.duplicates import find_copies
from dss_audit.judge.evidence import FirstLook, sure_disputes
from dss_audit.judge.labelled import Labelled
from dss_audit.judge.outliers import find_outliers
from dss_audit.judge.shards import are_shards
from dss_audit.judge.similar import find_similar
from dss_audit.judge.space import Space
from dss_audit.judge.suspects import SMALLEST_JUDGED_CLASS, Suspects, find_suspects
from dss_audit.read.folders import ADVICE
from dss_audit.read.names import some
from dss_audit.read.samples import Samples

_TYPICAL_SHOWN = 4


@dataclass(frozen=True, eq=False)
class Findings:
    """`Result` explains the fields."""

    issues: pd.DataFrame
    held_out_issues: pd.DataFrame
    similar_classes: pd.DataFrame
    noise_range: tuple[float, float]
    can_tell: bool
    typical: dict[str, list[int]]
    unjudged: list[str]  # classes


class Study:
    """`features` are in the rows that the table's index names. `flat` are those of blank pictures, if any are known."""

    def __init__(self, samples: Samples, features: np.ndarray, flat: Tensor | None) -> None:
        self.samples, self.features, self.train, self.classes = samples, features, samples.train, samples.classes
        self.labels = pd.Index(self.classes).get_indexer(self.train.label)
        self.space, own = Space.of(features, self.train.index.to_numpy()), torch.from_numpy(features[self.train.index])
        points = self.space.points(own)
        self.copies = find_copies(self.train, points)
        self.items = pd.factorize(self.copies.groups.astype(np.int64) * len(self.classes) + self.labels)[0]
        self.firsts = np.unique(self.items, return_index=True)[1]
        if len(self.firsts) < checks.FEWEST_SAMPLES:
            raise ValueError(f"the {len(self.train):,} training samples are copies of only {len(self.firsts)}: too few")
        reviewed = np.bincount(self.items, self.train.reviewed.to_numpy()) > 0
        self.given = Labelled(torch.from_numpy(self.labels[self.firsts]), torch.from_numpy(reviewed), len(self.classes))
        self.inputs = self.per_item(own)
        if samples.may_be_shards and are_shards(self.per_item(points), self.given):
            raise ValueError(
                f"The folders {some(self.classes)} seem to be parts of a data set, not classes: their images are no "
                f"more alike than any others. {ADVICE}"
            )
        self.is_outlier = find_outliers(self.space.directions(self.inputs), self.given.labels).numpy()[self.items]
        if flat is not None:
            self.is_outlier |= pixels.find_blanks(list(self.train.picture), points, self.space.points(flat))

    def per_item(self, values: Tensor) -> Tensor:
        """The mean over each item's training rows."""
        if len(self.firsts) == len(values):
            return values
        items = torch.from_numpy(self.items)
        return torch.zeros(len(self.firsts), values.shape[1]).index_add_(0, items, values) / items.bincount()[:, None]

    def cross_fit(self, epochs: int, seed: int, scratch: Path) -> classifier.Classifier:
        kin = self.copies.kin[self.firsts]
        return classifier.cross_fit(self.inputs, self.space, self.given, kin, epochs, seed, scratch)

    def findings(self, logits: Tensor, frozen: classifier.Classifier) -> Findings:
        """`logits` judge the training labels, and the head on the `frozen` features those of val and test."""
        # An image with no classmates outside its fold looks wrong whatever it shows.
        kin_per_class = pd.Series(self.copies.kin).groupby(self.labels).nunique()
        judged = torch.tensor(kin_per_class.to_numpy() >= SMALLEST_JUDGED_CLASS)
        was_issue = np.bincount(self.items, self.train.was_issue.to_numpy()) > 0
        suspects = find_suspects(logits, self.given, judged, frozen.first_look, torch.from_numpy(was_issue))

        groups = pd.Series(self.copies.groups, self.train.index)
        groups = groups[groups.duplicated(keep=False)].rank(method="dense").astype("Int64")
        issues = self._issues(self.train, suspects, self.items)
        issues["duplicate_group"] = groups.reindex(issues.index)
        issues["is_outlier"] = pd.Series(self.is_outlier & ~self.train.reviewed.to_numpy(), self.train.index)
        return Findings(
            issues,
            self._held_out_issues(frozen, judged & suspects.can_tell),
            pd.DataFrame(
                np.array(self.classes, object)[find_similar(logits, self.given)],
                columns=["first", "second"],
                dtype=object,
            ),
            suspects.wrong_shares,
            suspects.can_tell,
            self._typical(logits, suspects.is_issue.numpy() | self.is_outlier[self.firsts]),
            [name for name, is_judged in zip(self.classes, judged, strict=True) if not is_judged],
        )

    def _held_out_issues(self, frozen: classifier.Classifier, judged: Tensor) -> pd.DataFrame:
        """Each split has a noise model of its own: test labels are often better than training labels."""
        table, found = self.samples.table, []
        for name, split in table[(table.split != "train") & table.label.isin(self.classes)].groupby("split"):
            labels = torch.from_numpy(pd.Index(self.classes).get_indexer(split.label))
            given = Labelled(labels, torch.tensor(split.reviewed.to_numpy()), len(self.classes))
            logits = (
                frozen.head(torch.from_numpy(self.features[split.index])) + given.log_shares - self.given.log_shares
            )
            look = FirstLook(sure_disputes(logits, given), frozen.first_look.disagreement)
            issues = self._issues(split, find_suspects(logits, given, judged, look), np.arange(len(split)))
            found.append(issues[issues.is_issue].assign(split=name))
        if not found:
            return pd.DataFrame(columns=["path", "given_label", "suggested_label", "score", "is_issue", "split"])
        return pd.concat(found).sort_values("score", ascending=False, kind="stable")

    def _issues(self, rows: pd.DataFrame, suspects: Suspects, items: np.ndarray) -> pd.DataFrame:
        columns = {
            "path": rows.path,
            "given_label": rows.label,
            "suggested_label": np.array(self.classes, dtype=object)[suspects.suggested.numpy()[items]],
            "score": suspects.score.double().numpy()[items],
            "is_issue": suspects.is_issue.numpy()[items],
        }
        ranked = pd.DataFrame(columns).sort_values(["is_issue", "score"], ascending=False, kind="stable")
        return ranked.round({"score": 5})

    def _typical(self, logits: Tensor, is_doubtful: np.ndarray) -> dict[str, list[int]]:
        confidence = logits.gather(1, self.given.labels[:, None])[:, 0] - logits.logsumexp(1)
        order = confidence.argsort(descending=True, stable=True).numpy()
        best = self.train.label.iloc[self.firsts[order[~is_doubtful[order]]]]
        rows = best.groupby(best).head(_TYPICAL_SHOWN)
        return {name: rows.index[rows == name].tolist() for name in self.classes}
