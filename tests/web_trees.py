"""Small trees of real JPEGs in the layouts of Clothing1M, WebVision and ILSVRC12."""

import tarfile

import numpy as np
from PIL import Image
from scipy.io import savemat
from timm.data import ImageNetInfo

SYNSETS = ImageNetInfo().label_names()
ILSVRC_LAYOUTS = ["synsets", "numbers", "list", "devkit", "devkit archive"]


def colour(label):
    return 30 + 60 * np.array([label % 4, label // 4 % 4, label // 16 % 4])


def label_shown(image):
    """The class whose colour an image [3, H, W] has."""
    return int((((image.float().mean((1, 2)).numpy() - 30) / 60).round() * [1, 4, 16]).sum())


def write_jpeg(path, label):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (40, 48) if label % 2 else (56, 40), tuple(colour(label).tolist())).save(path, "JPEG")


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))


def clothing1m(data_dir, lists="", images="images"):
    """Class 0 has ten training images and the others two; each clean split has one image per class."""
    root, number = data_dir / "clothing1M", 0
    kv = {"noisy": [], "clean": []}
    splits = {"noisy_train": [0] * 8 + 2 * list(range(14)), "clean_val": range(14), "clean_test": range(13, -1, -1)}
    for split, labels in splits.items():
        keys = []
        for label in labels:
            number += 1
            name = f"{number % 3}/{number % 2:02}/{number},90{number}.jpg"
            write_jpeg(root / images / name, label)
            keys.append(f"images/{name}")
            kv[split[:5]].append(f"images/{name} {label}")
            if split != "noisy_train":  # as in the real set, clean images have a noisy label too
                kv["noisy"].append(f"images/{name} {(label + 1) % 14}")
        write_lines(root / lists / f"{split}_key_list.txt", keys)
    for kind, lines in kv.items():
        write_lines(root / lists / f"{kind}_label_kv.txt", reversed(lines))
    write_lines(root / lists / "category_names_eng.txt", [f"Garment {label}" for label in range(14)])
    return root


def webvision(data_dir):
    """The lists go on beyond the first 50 classes, whose images alone are there."""
    root = data_dir / "webvision"
    train = {f"google/q{label + 1:04}/_x{label}-.jpg": label for label in range(52)}
    val = {f"val{number:06}.jpg": 51 - number for number in range(52)}
    for folder, file, labels in [
        (root, "train_filelist_google", train),
        (root / "val_images_256", "val_filelist", val),
    ]:
        write_lines(root / "info" / f"{file}.txt", [f"{name} {label}" for name, label in labels.items()])
        for name, label in labels.items():
            if label < 50:
                write_jpeg(folder / name, label)
    write_lines(root / "info" / "synsets.txt", [f"{synset} a name, another name" for synset in SYNSETS])
    return root


def ilsvrc(data_dir, layout="synsets"):
    root, labels = data_dir / "imagenet", [65, *(7 * number % 50 for number in range(50)), 999]
    names = [f"ILSVRC2012_val_{number:08}.JPEG" for number in range(1, len(labels) + 1)]
    for name, label in zip(names, labels, strict=True):
        folder = {"synsets": f"val/{SYNSETS[label]}", "numbers": str(label), "devkit archive": ""}.get(layout, "val")
        write_jpeg(root / folder / name, label)
    if layout == "list":
        write_lines(root / "imagenet_val.txt", [f"{name} {label}" for name, label in zip(names, labels, strict=True)])
    if layout.startswith("devkit"):
        devkit = (root if layout == "devkit" else data_dir) / "ILSVRC2012_devkit_t12"
        ids = np.random.default_rng(0).permutation(1000) + 1
        write_lines(devkit / "data" / "ILSVRC2012_validation_ground_truth.txt", ids[labels])
        fields = [("ILSVRC2012_ID", object), ("WNID", object), ("num_children", object)]
        synsets = [*sorted(zip(ids, SYNSETS, [0] * 1000, strict=True)), (1001, "n00001740", 2)]
        savemat(devkit / "data" / "meta.mat", {"synsets": np.array(synsets, fields)[:, None]})
        if layout == "devkit archive":
            with tarfile.open(root / f"{devkit.name}.tar.gz", "w:gz") as archive:
                archive.add(devkit, devkit.name)
    return root
