import numpy as np
import pytest
import torch
from PIL import Image

import dss
from dss_audit.judge.labelled import Labelled
from dss_audit.judge.shards import are_shards
from dss_audit.read.inputs import read
from image_trees import tree


def in_folders(root, images, folders):
    for row, (image, folder) in enumerate(zip(images, folders, strict=True)):
        (root / folder).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / folder / f"{row}.png")
    return root


def test_numbered_shards_are_refused_until_they_are_called_classes(tmp_path, four_digits):
    shards = [f"{number:05}" for number in np.random.default_rng(0).integers(4, size=160)]
    root, options = in_folders(tmp_path / "data", four_digits[0], shards), {"backbone": "pixels", "epochs": 2}
    with pytest.raises(ValueError, match=r"'00000', '00001'.* seem to be parts.*label_column='folder'"):
        dss.fit(root, out=tmp_path / "out", **options)
    assert len(dss.fit(root, out=tmp_path / "out", label_column="folder", **options).model.classes) == 4


def test_numbered_classes_are_trained_on(tmp_path, four_digits):
    root = in_folders(tmp_path / "data", four_digits[0], np.repeat(list("0347"), 40))
    assert dss.fit(root, out=tmp_path / "out", backbone="pixels", epochs=2).model.classes == list("0347")


@pytest.mark.parametrize(
    ("names", "is_open"),
    {
        "0 1 _unlabeled": True,
        "disk1 disk2": True,
        "100CANON 101CANON": True,
        "3f a0 ff": True,
        "class_1 class_2": False,
        "a b": False,
        "01_cat 02_dog": False,
    }.items(),
)
def test_which_names_leave_it_open(tmp_path, names, is_open):
    assert read(tree(tmp_path, *(f"{name}/{name}.png" for name in names.split()))).may_be_shards == is_open


def test_a_table_that_repeats_the_folders_settles_it(tmp_path):
    assert not read(tree(tmp_path, "0/a.jpg", "1/b.jpg", texts={"l.csv": "file,label\na.jpg,0\nb.jpg,1"})).may_be_shards


@pytest.mark.parametrize(("count", "num_classes"), [(30, 3), (200, 2), (400, 40), (1000, 10)])
def test_shards_are_told_from_classes_with_wrong_labels(count, num_classes):
    def verdicts(distance):
        for rng in map(np.random.default_rng, range(10)):
            true = np.arange(count) % num_classes
            points = torch.tensor(distance * np.eye(num_classes, 48)[true] + rng.standard_normal((count, 48))).float()
            labels = torch.tensor(np.where(rng.random(count) < 0.1, rng.permutation(true), true))
            yield are_shards(points, Labelled(labels, torch.zeros(count, dtype=torch.bool), num_classes))

    assert all(verdicts(0)) and not any(verdicts(7))


@pytest.mark.parametrize("labels", [[0, 0, 1, 1], [0, 1] * 5, [0, 1, 2, 3, 3]])
def test_too_few_images_prove_nothing(labels):
    given = Labelled(torch.tensor(labels), torch.zeros(len(labels), dtype=torch.bool), max(labels) + 1)
    assert not are_shards(torch.arange(float(len(labels)))[:, None], given)
