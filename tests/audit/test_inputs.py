"""Data in memory: arrays, the data sets of torch and Hugging Face, and tables that hold their images."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader, IterableDataset, Subset, TensorDataset
from torchvision import datasets as vision
from torchvision import transforms

import dss
from dss_audit.embed import default_side
from dss_audit.read.inputs import read
from dss_io.pictures import Deferred, as_pictures, open_picture
from image_trees import found, picture, tree

IMAGES = [picture(row) for row in range(4)]
LABELS = ["cat", "dog", "dog", "cat"]


def assert_holds(samples, images=IMAGES, labels=LABELS):
    assert list(samples.table.label) == labels and samples.table.path.is_unique
    np.testing.assert_array_equal([open_picture(each, 0) for each in samples.table.picture], images)


class Items:
    classes = ("cat", "dog")

    def __init__(self, make):
        self.make = make

    def __len__(self):
        return 4

    def __getitem__(self, row):
        return self.make(IMAGES[row], self.classes.index(LABELS[row]))


class Stream(IterableDataset):
    def __iter__(self):
        return zip(IMAGES, LABELS, strict=True)


@pytest.mark.parametrize(
    "data",
    [
        Items(lambda image, label: (image, label)),
        Items(lambda image, label: (transforms.ToTensor()(image), torch.tensor(label), "more")),
        Items(lambda image, label: {"pixel_values": np.asarray(image), "label": np.int64(label)}),
        Stream(),
        list(zip(IMAGES, LABELS, strict=True)),
        pd.DataFrame({"photo": pd.Series(IMAGES), "class": LABELS}),
    ],
    ids=["pairs", "tensors", "dicts", "iterable", "list", "frame"],
)
def test_data_sets_by_their_protocol(data):
    assert_holds(read(data))


def test_a_data_set_too_large_to_keep_is_fetched_again(monkeypatch):
    monkeypatch.setattr("dss_audit.read.datasets._MOST_BYTES_KEPT", 5000)
    samples = read(Items(lambda image, label: (image, label)))
    assert [isinstance(each, Deferred) for each in samples.table.picture] == [False, True, True, True]
    assert_holds(samples)


def test_an_image_folder_gives_its_files_whatever_its_transform(tmp_path):
    normalise = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.5, 0.2)])
    folder = vision.ImageFolder(tree(tmp_path, "cat/a.png", "dog/b.png", "dog/c.png"), normalise)
    samples = read({"train": Subset(folder, [2, 0]), "validation": Subset(folder, [1])})
    assert found(samples, tmp_path) == [
        ("dog/c.png", "dog", "train"),
        ("cat/a.png", "cat", "train"),
        ("dog/b.png", "dog", "val"),
    ]
    assert folder.transform is normalise and len(samples.skipped) == 0


def test_the_input_side_follows_most_images_and_ignores_broken_ones(tmp_path):
    Image.new("RGB", (4000, 30)).save(tmp_path / "wide.jpg")
    large, broken = tmp_path / "wide.jpg", tmp_path / "missing.jpg"
    assert (default_side([large, broken, broken]), default_side([large, *IMAGES])) == (224, 154)


def test_a_data_set_of_features():
    samples = read(TensorDataset(torch.eye(3)[[0, 1, 0]], torch.tensor([10, 9, 10])))
    assert samples.classes == ["9", "10"] and samples.features.tolist() == [[1, 0, 0], [0, 1, 0], [1, 0, 0]]
    assert samples.table.digest[0] == samples.table.digest[2] != samples.table.digest[1]


def test_hugging_face_in_memory_and_as_files(tmp_path):
    datasets = pytest.importorskip("datasets")
    features = datasets.Features({"img": datasets.Image(), "label": datasets.ClassLabel(names=["dog", "cat"])})
    train = datasets.Dataset.from_dict({"img": IMAGES, "label": [1, 0, 0, 1]}, features)
    test = datasets.Dataset.from_dict({"img": [picture("a"), picture("b")], "label": [0, -1]}, features)
    assert_holds(read(train.select([2, 0])), [IMAGES[2], IMAGES[0]], ["dog", "cat"])
    assert_holds(read(train.to_iterable_dataset()))
    both = datasets.DatasetDict(train=train, test=test)
    both.save_to_disk(tmp_path / "saved")
    for split, part in both.items():
        part.to_parquet(tmp_path / f"hub/data/{split}-00000-of-00001-5ab3c1.parquet")
    for data in both, tmp_path / "saved", tmp_path / "hub":
        samples = read(data)
        assert list(samples.table[samples.table.split == "test"].label) == ["dog"]
        assert [reason for _, reason in samples.skipped] == ["it has no label"]
        samples.table = samples.train
        assert_holds(samples)


def test_parquet_with_images_through_fit_and_a_saved_list(tmp_path, four_digits):
    def encoded(image):
        Image.fromarray(image).save(file := io.BytesIO(), "PNG")
        return {"bytes": file.getvalue(), "path": None}

    images, true = four_digits
    cells = [*map(encoded, images), {"bytes": b"broken", "path": None}]
    pd.DataFrame({"image": cells, "label": [true[-1], *true[1:], "NA"]}).to_parquet(file := tmp_path / "train.parquet")
    result = dss.fit(file, out=tmp_path / "out", backbone="pixels")
    assert (result.issues.path.iloc[0], result.issues.suggested_label.iloc[0]) == ("0", true[0])
    assert list(result.skipped.path) == ["160"]
    (tmp_path / "saved.csv").write_text("path,label,split,reviewed\n0,NA,train,true\n41,007,train,false")
    assert_holds(read(file, tmp_path / "saved.csv"), np.stack([images[[0, 41]]] * 3, -1), ["NA", "007"])


def test_arrays_in_every_layout_give_the_same_pictures():
    images = np.random.default_rng(0).integers(256, size=(2, 5, 6, 3), dtype=np.uint8)
    tensor = torch.from_numpy(images).permute(0, 3, 1, 2)
    for form in images / 255, images.astype(np.int64), tensor, tensor / 255, [Image.fromarray(x) for x in images]:
        np.testing.assert_array_equal(np.stack(as_pictures(form)), images)


@pytest.mark.parametrize(
    ("data", "labels", "message"),
    [
        (np.zeros((4, 3)), None, "need labels"),
        (np.zeros((4, 0)), [0, 1, 0, 1], r"at least one column, but their shape is \[4, 0\]"),
        (np.zeros((2, 3)), [["a"], ["a", "b"]], "one label per sample"),
        (DataLoader(TensorDataset(torch.eye(2), torch.arange(2))), None, "loader.dataset"),
        (np.zeros((4, 3)), [0, 1], "4 samples but 2 labels"),
        (np.zeros((4, 3)), np.eye(4), "one label per sample"),
        (np.array([[0.0], [np.nan]]), [0, 1], "row 1 holds NaN"),
        (-np.ones((2, 5, 5)), [0, 1], "undo any normalisation"),
        (np.zeros((2, 5, 5, 7)), [0, 1], r"not \[5, 5, 7\]"),
    ],
)
def test_bad_arrays_are_refused(data, labels, message):
    with pytest.raises(ValueError, match=message):
        read(data, labels)


def test_an_npz_file_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "data.npz", features=np.eye(2), labels=np.array(["a", "b"], dtype=object))
    with pytest.raises(ValueError, match="allow_pickle"):
        read(tmp_path / "data.npz")


def test_series_are_paired_by_their_index(tmp_path):
    paths = pd.Series([str(tree(tmp_path, name) / name) for name in ("a.png", "b.png", "c.png")], [7, 3, 5])
    labels = pd.Series(["x", "y", "z"], paths.index)
    assert list(read(paths, labels.sort_index()).table.label) == ["x", "y", "z"]
    assert list(read(paths.tolist(), labels.set_axis(paths)[::-1]).table.label) == ["x", "y", "z"]
    assert list(read(paths, labels.reset_index(drop=True)).table.label) == ["x", "y", "z"]
    with pytest.raises(ValueError, match=r"labels.loc\[data.index\]"):
        read(paths.reset_index(drop=True), labels.reset_index(drop=True)[::-1])
