"""Tables of images and labels, as programs and people save them."""

import io

import numpy as np
import pandas as pd
import pytest

from dss_audit.read.inputs import read
from dss_audit.spreadsheet import guard, unguard
from image_trees import found, tree

CLEAN = "path,label\na 1.jpg,NA\nsub/b.png,007\nc.jpg,café\n"
EXPECTED = [("a 1.jpg", "NA", "train"), ("sub/b.png", "007", "train"), ("c.jpg", "café", "train")]
FRAME = pd.read_csv(io.StringIO(CLEAN), dtype=str, na_filter=False)


@pytest.fixture
def read_text(tmp_path):
    tree(tmp_path, "a 1.jpg", "sub/b.png", "c.jpg")
    return lambda content, **options: read(tree(tmp_path, texts={"list.csv": content}) / "list.csv", **options)


@pytest.fixture
def read_labels(tmp_path):
    def read_labels(*labels, encoding="utf-8", **options):
        names = [f"{row}.png" for row in range(len(labels))]
        text = pd.DataFrame({"image": names, "labels": labels}).to_csv(index=False).encode(encoding)
        return read(tree(tmp_path, *names, texts={"list.csv": text}) / "list.csv", **options)

    return read_labels


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", " , ").replace("\n", ",,\n,,,\n\n"),
        CLEAN.replace("path,label", "Image labels for May,\n,\nFile Name,CLASS"),
        CLEAN.replace("path,label", "sep=;\nDatei;Tier").replace(",", ";"),
        CLEAN.removeprefix("path,label\n"),
        CLEAN.replace("sub/", "sub\\").replace("é", "e\u0301"),
        CLEAN.replace("c.jpg", "C.JPG"),
        CLEAN + CLEAN,
        ',class,label,image\n0,x,NA,a 1.jpg\n1,x,"007",sub/b.png\n2,x,café,c.jpg',
        "id,label\na 1,NA\nb,007\nc,café",
        "a 1,NA\nb,007\nc,café",
        "key,NA,007,café\na 1,1,0,0\nb,0.0,1.0,0.0\nc,FALSE,FALSE,TRUE",
        "class_id,class_name,image_id,file_path\n0,NA,a 1,a 1.jpg\n1,007,b,sub/b.png\n2,café,c,c.jpg",
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, read_text, content):
    samples = read_text(content)
    assert (found(samples, tmp_path), samples.skipped) == (EXPECTED, [])


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("list.jsonl", lambda file: FRAME.to_json(file, orient="records", lines=True)),
        ("list.json", lambda file: FRAME.to_json(file, orient="records", indent=2)),
        ("list.parquet", FRAME.to_parquet),
        ("list.xlsx", lambda file: FRAME.to_excel(file, startrow=2, startcol=1)),
    ],
)
def test_every_format_gives_the_same(tmp_path, read_text, name, write):
    write(tmp_path / name)
    assert found(read(tmp_path / name), tmp_path) == EXPECTED


def test_data_frames(tmp_path, read_text, monkeypatch):
    ids = FRAME.assign(path=["a 1", "b", "c"]).rename(columns={"path": "id"})
    assert found(read(ids, image_root=tmp_path), tmp_path) == EXPECTED
    assert found(read(tmp_path, FRAME), tmp_path) == EXPECTED
    with pytest.raises(ValueError, match="image_root"):
        read(ids)
    monkeypatch.chdir(tmp_path)
    for data in (FRAME.set_index("path"),), (FRAME[["path"]], FRAME.label), (FRAME.path, FRAME[["label"]]):
        assert found(read(*data), tmp_path) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "it has no rows"),
        ("a 1.jpg,cat,dog\n", "'column 2', 'column 3'.*label_column"),
        ("path,split\na 1.jpg,train\nc.jpg,test", "label_column"),
        ("path,class,category\nc.jpg,x,y", "'class' and 'category' could each be the label.*label_column"),
        ("left,right,label\na 1.jpg,c.jpg,x", "'left' and 'right' could each be the images.*path_column"),
        ("path,label\nx.jpg,cat\ny.jpg,dog", "are not at .*image_root"),
        ("path,cat,dog\na 1.jpg,1,1\nc.jpg,0,1", "line 2 marks 'cat' and 'dog'.*one label per image"),
        (CLEAN + "d.jpg,cat, tabby", "line 5 has more than 2 cells"),
        (CLEAN + 'd.jpg,"cat\ne.jpg,dog', "line 5.*quote left open"),
        (CLEAN + "./c.jpg,dog", "'café'.*line 4 but 'dog'.*line 5"),
        ('path,label,note\nc.jpg,x,"two\nlines"\nc.jpg,y,', "line 2 but 'y'.*line 4"),
        ("path,label,split\nc.jpg,x,train\nc.jpg,x,test", r"\(train\) on line 2 but 'x' \(test\)"),
        ("path,label,split\nc.jpg,x,spare", "line 2: the split must be"),
        (b"PK\x03\x04\x00\x00", "Save it as CSV"),
    ],
)
def test_an_ambiguous_list_is_refused_with_the_reason(read_text, content, message):
    with pytest.raises(ValueError, match=message):
        read_text(content)


def test_odd_rows_of_one_hot_columns_are_skipped(tmp_path):
    rows = [f"{row}.png,{row % 2},{1 - row % 2}" for row in range(98)] + ["98.png,1,1", "99.png,0,0", "Total,50,50"]
    tree(tmp_path, *(f"{row}.png" for row in range(100)), texts={"l.csv": "\n".join(["key,cat,dog", *rows])})
    samples = read(tmp_path)
    assert list(samples.table.label) == ["dog", "cat"] * 49
    assert {name for name, _ in samples.skipped} == {"98.png", "99.png", "Total"}


def test_columns_can_be_named(tmp_path, read_text):
    text = "left,right,colour,shape,a,b\na 1.jpg,c.jpg,red,round,train,val\nc.jpg,a 1.jpg,blue,flat,test,train"
    samples = read_text(text, path_column="right", label_column="Shape", split_column="b")
    assert found(samples, tmp_path) == [("c.jpg", "round", "val"), ("a 1.jpg", "flat", "train")]
    assert read_text("path,cat,dog,sharp\na 1.jpg,1,0,1\nc.jpg,0,1,1", label_column=["cat", "dog"]).classes == [
        "cat",
        "dog",
    ]
    with pytest.raises(ValueError, match="label_column is 'size', but its columns are 'left', 'right'"):
        read_text(text, path_column="left", label_column="size", split_column="a")


@pytest.mark.parametrize(
    ("title", "cells", "splits"),
    [
        ("is_valid", ("False", "True"), ["train", "val"]),
        ("is_training_img", ("1", "0"), ["train", "test"]),
        ("Usage", ("Training", "PublicTest"), ["train", "test"]),
        ("split", ("", "dev"), ["train", "val"]),
        ("kfold", ("0", "1"), ["train", "train"]),
    ],
)
def test_splits_in_a_column(read_text, title, cells, splits):
    assert list(read_text(f"path,label,{title}\na 1.jpg,x,{cells[0]}\nc.jpg,y,{cells[1]}").table.split) == splits


def test_splits_in_the_paths_but_not_in_what_all_share_or_in_a_class(tmp_path):
    rows = [
        ("train/car/a.jpg", "car", "train"),
        ("test/train/b.jpg", "train", "test"),
        ("train/train/c.jpg", "train", "train"),
    ]
    root = tree(tmp_path / "val", *(row[0] for row in rows))
    assert found(read(pd.DataFrame([(root / path, label) for path, label, _ in rows])), root) == rows


def test_nothing_goes_missing_unlisted(tmp_path, read_text):
    tree(tmp_path, "d.jpg", "e.jpg", "sub/f.jpg")
    assert dict(read_text(CLEAN + "d.jpg,\n,dog\nf.jpg,dog").skipped) == {
        "d.jpg": "it has no label",
        "line 6": "it has no path",
        "f.jpg": "no such file",
        str(tmp_path / "e.jpg"): "it is not in the list",
        str(tmp_path / "sub/f.jpg"): "it is not in the list",
    }


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (("1", "1.0", "10", "2", "nan", "007"), ["1", "2", "007", "10"]),
        (("1.0", "1.5", "NA", "None"), ["1.0", "1.5", "NA", "None"]),
        (("red fox", "red\xa0fox", "\u200bred  fox\xa0", "Unlabelled"), ["red fox"]),
        (
            ("dog", "hot dog", "apple", "apple pie", "tench, Tinca"),
            ["apple", "apple pie", "dog", "hot dog", "tench, Tinca"],
        ),
    ],
)
def test_each_class_has_one_spelling(read_labels, labels, classes):
    assert read_labels(*labels).classes == classes


@pytest.mark.parametrize(
    "several", [("cat dark", "dog dark"), ("cat dog",), ("cat|dark",), ("dog, cat",), ("['cat', 'x']",)]
)
def test_several_labels_in_a_cell_are_refused_unless_the_column_is_named(read_labels, several):
    with pytest.raises(ValueError, match="one label per image"):
        read_labels("cat", "dog", *several)
    assert read_labels("cat", "dog", *several, label_column="labels").classes == sorted(["cat", "dog", *several])


@pytest.mark.parametrize(
    ("labels", "encoding"),
    [
        (("猫", "犬", "船"), "shift_jis"),
        (("ネコ", "イヌ"), "shift_jis"),
        (("猫", "狗"), "gbk"),
        (("кот", "пёс"), "cp1251"),
    ],
)
def test_other_encodings_are_refused_not_garbled(read_labels, labels, encoding):
    with pytest.raises(ValueError, match="Save it as CSV UTF-8"):
        read_labels(*labels, encoding=encoding)


def test_western_text_is_read(read_labels):
    assert read_labels("Größe", "été", "l’œuf", "45°", encoding="cp1252").classes == ["45°", "Größe", "l’œuf", "été"]


def test_the_saved_list_works_from_any_folder_and_keeps_the_name(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    name = read(tree(tmp_path / "pets", "cat/a.jpg", "dog/b.jpg")).name
    assert read(tree(tmp_path / "pets", "dog/c.jpg")).name == name == "pets"
    new = "\ufeffpath,label,split,reviewed,dataset\r\n"
    new += "~/pets/cat/a.jpg,dog,train,true,mine\r\n~/pets/dog/b.jpg,dog,val,FALSE,mine"
    old = f"path,label,split\n{tmp_path}/pets/cat/a.jpg,dog,train\n{tmp_path}/pets/dog/b.jpg,dog,val"
    tree(tmp_path, texts={"Downloads/new.csv": new, "Downloads/old.csv": old})
    for file, name, reviewed in ("new.csv", "mine", [True, False]), ("old.csv", "pets", [False, False]):
        samples = read(tmp_path / "Downloads" / file)
        assert found(samples, tmp_path) == [("pets/cat/a.jpg", "dog", "train"), ("pets/dog/b.jpg", "dog", "val")]
        assert (samples.name, list(samples.table.reviewed)) == (name, reviewed)
    paths = [tmp_path / "pets/dog/b.jpg", tmp_path / "pets/cat/a.jpg"]
    assert list(read(paths, "~/Downloads/new.csv").table.reviewed) == [False, True]
    assert read(paths, "~/Downloads/new.csv", name="other").name == "other"


def test_a_saved_list_relabels_features(tmp_path):
    text = "path,label,split,reviewed,dataset\n2,b,train,true,mine\n0,a,val,false,mine"
    samples = read(np.eye(3), tree(tmp_path, texts={"list.csv": text}) / "list.csv")
    assert samples.table[["label", "split", "reviewed"]].to_dict("split") == {
        "index": [0, 2],
        "columns": ["label", "split", "reviewed"],
        "data": [["a", "val", False], ["b", "train", True]],
    }
    assert (samples.name, samples.skipped) == ("mine", [("1", "it is not in the list")])
    with pytest.raises(ValueError, match="'2' is not one of the 2 samples"):
        read(np.eye(2), tmp_path / "list.csv")


@pytest.mark.parametrize("text", ["=1+1", "+cmd", "-2+3", "@x", "'=x", "'plain", "-1", "'-1", "007"])
def test_guarded_text_is_no_formula_and_comes_back(text):
    assert unguard(guard(text)) == text
    assert guard(text)[0] not in "=+-@" or guard(text) == "-1"


def test_a_merged_cell_labels_all_its_rows(tmp_path):
    rows = pd.DataFrame({"label": ["x", "x", "y"], "file": ["a.jpg", "b.jpg", "c.jpg"], "note": ""})
    rows.set_index(["label", "file"]).to_excel(tree(tmp_path, *rows.file) / "list.xlsx", merge_cells=True)
    assert list(read(tmp_path / "list.xlsx").table.label) == ["x", "x", "y"]


def test_a_styled_cell_far_from_the_list_costs_nothing(tmp_path):
    with pd.ExcelWriter(file := tree(tmp_path, *FRAME.path) / "list.xlsx") as writer:
        FRAME.to_excel(writer, sheet_name="list", index=False)
        writer.sheets["list"]["XFD3000"].number_format = "0.0"
        writer.sheets["list"].merged_cells.add("D1:D1048576")
        writer.sheets["list"].merged_cells.add("A9:A12")
    assert found(read(file), tmp_path) == EXPECTED


def test_names_and_labels_with_spaces_in_a_list_separated_by_spaces(read_text):
    samples = read_text("a 1.jpg Boeing 707\rsub/b.png A300\rc.jpg Boeing 747\r\n")
    assert list(samples.table.label) == ["Boeing 707", "A300", "Boeing 747"]
    assert list(read_text("path label split\nc.jpg x\nsub/b.png y train").table.label) == ["x", "y"]
