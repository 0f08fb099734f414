"""Folders as they are after unpacking a download."""

import shutil

import pyarrow
import pyarrow.parquet
import pytest

from dss_audit.read.inputs import read
from image_trees import found, picture, tree


def laid_out(root, images, texts):
    """`images` is lines of a path, then its right label and split; a path alone must be listed as skipped."""
    rows = [line.split() for line in images.split(",")]
    return tree(root, *(row[0] for row in rows), texts=texts), rows


READ = {
    "clutter of an archive": ("pets/pets/cat/a.jpg cat train, pets/pets/dog/a.jpg dog train, pets/cover.jpg", {}),
    "deeper folders": (
        "cat/2020/a.jpg cat train, cat/2021/b.jpg cat train, dog/2020/c.jpg dog train, dog/2021/d.jpg dog train",
        {},
    ),
    "no extension": ("cat/a.jpg cat train, ship/17 ship train, ship/b.jpg?w=200 ship train", {}),
    "unlabelled folder": ("cat/a.jpg cat train, dog/b.jpg dog train, _unlabeled/c.jpg, To-Label/d.jpg", {}),
    "a class of trains": ("car/a.jpg car train, train/b.jpg train train, test_tube/c.jpg test_tube train", {}),
    "numbered classes": ("class_1/a.jpg class_1 train, class_2/a.jpg class_2 train", {}),
    "test beside classes": ("cat/a.jpg cat train, dog/b.jpg dog train, test/cat/c.jpg cat test", {}),
    "flat test beside classes": ("cat/a.jpg cat train, dog/b.jpg dog train, test_images/c.jpg", {}),
    "splits": ("Train/cat/a.jpg cat train, Train/dog/a.jpg dog train, valid/cat/x/b.jpg cat val, test/c.jpg", {}),
    "splits below classes": (
        "cat/train/a.jpg cat train, cat/test/b.jpg cat test, dog/train/c.jpg dog train, dog/val/d.jpg dog val",
        {},
    ),
    "splits with a prefix": (
        "seg_train/seg_train/sea/1.jpg sea train, seg_train/seg_train/forest/2.jpg forest train,"
        "seg_test/seg_test/sea/3.jpg sea test, seg_pred/seg_pred/4.jpg",
        {},
    ),
    "unlabelled test in a folder": ("train/cat/a.jpg cat train, train/dog/b.jpg dog train, test/unknown/c.jpg", {}),
    "competition": (
        "train_images/a1.png 0 train, train_images/b2.png 1 train, test_images/c3.png",
        {
            "train.csv": "id_code,diagnosis\na1,0\nb2,1",
            "test.csv": "id_code\nc3",
            "sample_submission.csv": "id_code,diagnosis\nc3,0",
        },
    ),
    "ids that start again": (
        "train/1.png cat train, train/2.png dog train, test/1.png, test/2.png, test/3.png",
        {"trainLabels.csv": "id,label\n1,cat\n2,dog"},
    ),
    "test table with other columns": (
        "jpeg/train/I_1.jpg 0 train, jpeg/train/I_2.jpg 1 train, jpeg/test/I_3.jpg",
        {"train.csv": "image_name,sex,target\nI_1,f,0\nI_2,m,1", "test.csv": "image_name,sex\nI_3,m"},
    ),
    "shards with a table": (
        "ham_images_part_1/a.jpg nv train, ham_images_part_2/b.jpg mel train",
        {
            "ham_metadata.csv": "lesion_id,image_id,dx,dx_type\nL1,a,nv,histo\nL2,b,mel,histo",
            "pixels.csv": "p0,p1,label\n7,8,1\n9,9,0",
        },
    ),
    "a table for each split": (
        "images/a.jpg cat train, images/b.jpg dog train, images/c.jpg cat val, images/d.jpg",
        {"meta/train.txt": "a.jpg cat\nb.jpg dog", "meta/val.txt": "c.jpg cat", "notes.txt": "Taken in May"},
    ),
    "imagefolder": (
        "data/train/0.png cat train, data/train/1.png dog train, data/validation/0.png dog val",
        {
            "data/train/metadata.jsonl": '{"file_name": "0.png", "label": "cat"}\n'
            '{"file_name": "1.png", "label": "dog"}\n',
            "data/validation/metadata.csv": "file_name,label\n0.png,dog",
        },
    ),
    "roboflow": (
        "train/a_jpg.rf.1f.jpg cat train, train/b_jpg.rf.2e.jpg dog train, train/c.jpg, valid/d.jpg dog val",
        {
            "train/_classes.csv": "filename, Unlabeled, cat, dog\n"
            "a_jpg.rf.1f.jpg, 0, 1, 0\nb_jpg.rf.2e.jpg, 0, 0, 1\nc.jpg, 1, 0, 0",
            "valid/_classes.csv": "filename, Unlabeled, cat, dog\nd.jpg, 0, 0, 1",
            "README.roboflow.txt": "pets - v1\n====",
        },
    ),
    "folders for train, a table for test": (
        "Train/0/a.png 0 train, Train/1/b.png 1 train, Test/c.png 1 test, Meta/0.png",
        {
            "Train.csv": "Width,ClassId,Path\n9,0,Train/0/a.png\n9,1,Train/1/b.png",
            "Test.csv": "Width,ClassId,Path\n9,1,Test/c.png",
            "Meta.csv": "Path,ClassId\nMeta/0.png,0",
        },
    ),
    "a table that numbers the folders and splits them": (
        "cat/a.jpg cat train, dog/a.jpg dog train, dog/b.jpg dog test",
        {"index.csv": "file,label,split\ncat/a.jpg,0,train\ndog/a.jpg,1,train\ndog/b.jpg,1,test"},
    ),
    "lists of names for the splits": (
        "images/pie/1.jpg pie train, images/soup/2.jpg soup train, images/soup/3.jpg soup test",
        {"meta/train.txt": "pie/1\nsoup/2", "meta/test.txt": "soup/3", "meta/classes.txt": "pie\nsoup"},
    ),
    "labels in one table, splits in another": (
        "i/a.jpg x train, i/b.jpg y train, i/c.jpg y val",
        {"labels.csv": "id,label\na,x\nb,y\nc,y", "parts.csv": "id,split\na,train\nb,train\nc,val"},
    ),
    "test ids whose images were not unpacked": (
        "train/1.png cat train, train/2.png dog train",
        {"train.csv": "id,label\n1,cat\n2,dog", "test.csv": "id\n1"},
    ),
    "one-hot labels beside further facts": (
        "input/a.jpg MEL train, input/b.jpg NV train",
        {"truth.csv": "image,MEL,NV\na,1.0,0.0\nb,0.0,1.0", "facts.csv": "image,age,sex\na,30,f\nb,45,m"},
    ),
    "labels by file name": ("a.jpg x train, b.jpg y train", {"labels.json": '{"a.jpg": "x",\n"b.jpg": "y"}'}),
    "a table of other facts": (
        "cat/a.jpg cat train, dog/b.jpg dog train",
        {"credits.csv": "file,author\na.jpg,x\nb.jpg,x"},
    ),
    "a saved list left in the folder": (
        "cat/a.jpg cat train, dog/b.jpg dog train",
        {"corrected_labels.csv": "path,label,split\ncat/a.jpg,dog,train\ndog/b.jpg,dog,train"},
    ),
    "people in masks": ("ann/1.jpg ann train, ann/1_mask.jpg ann train, bob/1.jpg bob train", {}),
    "titles and names near those of predictions": (
        "a.jpg x train, b.jpg y train",
        {"sample_subset.csv": "file,site,predator_class\na.jpg,n,x\nb.jpg,s,y"},
    ),
    "one held-out image of each class": (
        ",".join(f"{row}.jpg k{row % 11} {'train' if row < 22 else 'val'}" for row in range(33)),
        {
            name: "".join(f"{row}.jpg k{row % 11}\n" for row in rows)
            for name, rows in {"train.txt": range(22), "val.txt": range(22, 33)}.items()
        },
    ),
    "a class of masks": ("mask/1.jpg mask train, no_mask/1.jpg no_mask train", {}),
    "unlabelled test in a folder of its name": (
        "asl_train/asl_train/A/1.jpg A train, asl_train/asl_train/B/2.jpg B train, asl_test/asl_test/3.jpg",
        {},
    ),
    "ids that fit a DICOM file too": (
        "jpeg/train/a.jpg x train, jpeg/train/b.jpg y train, train/a.dcm, train/b.dcm",
        {"train.csv": "id,label\na,x\nb,y"},
    ),
    "URLs": (
        "pics/é.jpg x train, pics/b+.jpg y train",
        {"l.csv": "image,choice\n/data/local-files/?d=pics/%C3%A9.jpg,x\n/data/local-files/?d=pics/b%2B.jpg,y"},
    ),
    "a list without titles for the held-out images": (
        "train/n1/images/a.jpg n1 train, train/n2/images/b.jpg n2 train,"
        "val/images/c.jpg n2 val, val/images/d.jpg n1 val, test/images/e.jpg",
        {"val/val_annotations.txt": "c.jpg\tn2\t0\t32\nd.jpg\tn1\t5\t60"},
    ),
    "a sample of answers": (
        "i/a.jpg x train, i/b.jpg y train, i/c.jpg",
        {"train.csv": "id,label\na,x\nb,y", "sample_sub.csv": "id,label\nc,x", "predictions.csv": "id,label\nc,y"},
    ),
    "coordinates": (
        "a.jpg p train, b.jpg p train, c.jpg q train, d.jpg q train",
        {"l.csv": "file,x,y,pet\na.jpg,1,5,p\nb.jpg,2,6,p\nc.jpg,3,7,q\nd.jpg,4,8,q"},
    ),
    "boxes and records beside labels": (
        "a.jpg x train, b.jpg y train, c.jpg",
        {
            "l.csv": "id,label\na,x\nb,y",
            "boxes.csv": "id,class,xmin\na,eye,1\na,ear,2",
            "exif.json": '[{"file": "c.jpg", "exif": {"iso": 100}}]',
        },
    ),
    "images to predict": ("cat/a.jpg cat train, dog/b.jpg dog train, pred/c.jpg, Inference_Images/d.jpg", {}),
    "images to predict beside a split": (
        "train/cat/a.jpg cat train, train/dog/b.jpg dog train, predict/c.jpg, test/pred/d.jpg",
        {},
    ),
    "trainval and holdout": (
        "trainval/cat/a.jpg cat train, trainval/dog/b.jpg dog train, hold-out/cat/c.jpg cat test",
        {},
    ),
    "trainval beside its parts": (
        "i/a.jpg x train, i/b.jpg y train, i/c.jpg x val",
        {"train.txt": "a.jpg x\nb.jpg y", "val.txt": "c.jpg x", "trainval.txt": "a.jpg x\nb.jpg y\nc.jpg x"},
    ),
    "placeholders": (
        "i/a.jpg 0 train, i/b.jpg 1 train, i/c.jpg, i/d.jpg",
        {"train.csv": "id,label\na,0\nb,1", "test.csv": "id,label\nc,0\nd,0"},
    ),
    "placeholders beside class folders": (
        "train/cat/a.jpg cat train, train/dog/b.jpg dog train, test/c.jpg",
        {"test.csv": "id,label\nc,-1"},
    ),
    "test folders of one class": (
        "train/0/a.jpg 0 train, train/1/b.jpg 1 train, test/0/c.jpg 0 test, test/0/d.jpg 0 test",
        {},
    ),
    "a split among a table's words": (
        "i/a.jpg x train, i/b.jpg y train, i/c.jpg y test",
        {"train.csv": "id,label\na,x\nb,y", "test_answers.csv": "id,label\nc,y"},
    ),
    "marks that join by an id": (
        "images/jay/a.jpg jay test, images/owl/b.jpg owl train, images/jay/c.jpg jay train",
        {"images.txt": "1 jay/a.jpg\n2 owl/b.jpg\n3 jay/c.jpg", "train_test_split.txt": "1 0\n2 1\n3 1"},
    ),
    "splits that join by one of two numberings": (
        "a.jpg x train, b.jpg y train, c.jpg y val",
        {"l.csv": ",n,file,label\n0,1,a.jpg,x\n1,2,b.jpg,y\n2,0,c.jpg,y", "s.csv": "n,set\n0,val\n1,train\n2,train"},
    ),
    "splits by patient": (
        "a.jpg x train, b.jpg y train, c.jpg y test, d.jpg x test",
        {
            "l.csv": "patient,file,label\np,a.jpg,x\np,b.jpg,y\nq,c.jpg,y\nq,d.jpg,x",
            "patients.csv": "patient,age,split\nq,30,test\np,41,train",
        },
    ),
    "numbered classes in a folder of splits": (
        "i/a.jpg 0 train, i/b.jpg 1 train, i/c.jpg 1 test, i/icon.jpg",
        {
            "train_test_split/train.txt": "a.jpg 0\nb.jpg 1",
            "train_test_split/test.txt": "c.jpg 1",
            "icons.csv": "file,label\nicon.jpg,0",
        },
    ),
    "a private test table": (
        "i/a.jpg x train, i/b.jpg y train, i/c.jpg y test, i/d.jpg",
        {"train.csv": "id,label\na,x\nb,y", "test_public.csv": "id,label\nc,y", "test_private.csv": "id,label\nd,-1"},
    ),
    "a list of ids": (
        "a.jpg x train, b.jpg y train, c.jpg y test",
        {"l.csv": "site,file,label\nu1,a.jpg,x\nu1,b.jpg,y\nu3,c.jpg,y", "test.txt": "u3"},
    ),
    "names by split": (
        "cat/a.jpg cat train, dog/b.jpg dog train, dog/c.jpg dog val",
        {"s.json": '{"train": ["cat/a.jpg", "dog/b.jpg"], "val": ["dog/c.jpg"]}'},
    ),
    "names by class": ("a.jpg x train, b.jpg y train", {"l.json": '{"x": ["a.jpg"], "y": ["b.jpg"]}'}),
    "JSON from pandas": (
        "a.jpg x train, b.jpg y train",
        {"l.json": '{"file": {"0": "a.jpg", "1": "b.jpg"}, "label": {"0": "x", "1": "y"}}'},
    ),
    "records under a name": ("a.jpg 0 train, b.jpg 1 train", {"l.json": '{"labels": [["a.jpg", 0], ["b.jpg", 1]]}'}),
    "marks for the test images": (
        "a.jpg x train, b.jpg y train, c.jpg y test",
        {"l.csv": "file,label,test\na.jpg,x,0\nb.jpg,y,0\nc.jpg,y,1"},
    ),
    "paths of another machine": (
        "img/a.jpg cat train, img/b.jpg dog train",
        {
            "export.json": '[{"image": "/data/upload/3/a.jpg", "id": 1, "choice": "cat"},'
            '{"image": "/data/upload/3/b.jpg", "id": 2, "choice": "dog"}]'
        },
    ),
}


@pytest.mark.parametrize("layout", READ)
def test_every_image_gets_its_label_and_split_or_is_listed(tmp_path, layout):
    root, rows = laid_out(tmp_path, *READ[layout])
    samples = read(root)
    assert sorted(found(samples, root)) == sorted(tuple(row) for row in rows if row[1:])
    skipped = {str(root / row[0]) for row in rows if not row[1:]}
    assert {name for name, reason in samples.skipped if reason != "it is not an image"} == skipped


REFUSED = {
    "splits": ("train_images/a.jpg, test_images/b.jpg", {}, "splits 'test_images', 'train_images'.*image_root"),
    "splits and more": ("train/a.jpg, test/b.jpg, extra/c.jpg", {}, "no class folders"),
    "shards": ("part_1/a.jpg, part_2/b.jpg", {}, "'part_1', 'part_2' seem to be parts"),
    "shards of classes": ("batch1/cat/a.jpg, batch2/cat/b.jpg", {}, "label_column='subfolder'"),
    "images and masks": ("images/a.jpg, masks/b.jpg", {}, "'images' seem to be parts"),
    "classes again": ("cat/a.jpg, dog/b.jpg, old/cat/a.jpg, old/dog/b.jpg", {}, "'old' holds the classes"),
    "one class again": ("cat/a.jpg, dog/b.jpg, backup/cat/a.jpg", {}, "'backup' holds the classes 'cat'"),
    "days": ("2024-05-01/a.jpg, 2024-05-02/b.jpg", {}, "seem to be parts"),
    "two levels": (
        "north/cat/a.jpg, north/dog/b.jpg, south/cat/c.jpg, south/dog/d.jpg",
        {},
        "'north', 'south' or 'cat', 'dog'",
    ),
    "a stray beside train": (
        "train/cat/a.jpg, train/dog/b.jpg, val/cat/c.jpg, extra/cat/d.jpg",
        {},
        "also images in 'extra'",
    ),
    "no labels": ("a.jpg, b.jpg", {}, "2 images, but training needs"),
    "table against folders": (
        "cat/a.jpg, dog/b.jpg",
        {"l.csv": "file,label\na.jpg,dog\nb.jpg,cat"},
        "different labels.*label_column",
    ),
    "two tables": (
        "i/a.jpg, i/b.jpg",
        {"v1.csv": "file,label\na.jpg,x\nb.jpg,y", "v2.csv": "file,label\na.jpg,y\nb.jpg,y"},
        "v1.csv.*v2.csv",
    ),
    "ids in two folders": (
        "images/a.png, images/b.png, masks/a.png, masks/b.png",
        {"l.csv": "id,label\na,x\nb,y"},
        "image_root",
    ),
    "one box in each image": (
        "a.jpg, b.jpg",
        {"_annotations.csv": "filename,class,xmin\na.jpg,cat,1\nb.jpg,dog,5"},
        "object detection.*label_column='class'",
    ),
    "boxes without titles": (
        "a.jpg, b.jpg",
        {"l.csv": "a.jpg,3,4,20,30,cat\nb.jpg,5,6,21,31,dog"},
        "object detection.*label_column='column 6'",
    ),
    "boxes by their sides": ("a.jpg", {"l.csv": "file,x,y,w,h,label\na.jpg,3,4,20,30,cat"}, "object detection"),
    "predators": ("pred/a.jpg, prey/b.jpg", {}, "'pred' seems to be for predictions.*label_column='folder'"),
    "splits in a split": ("trainval/train/cat/a.jpg, trainval/val/cat/b.jpg, test/cat/c.jpg", {}, "split again"),
    "an odd split": (
        "a.jpg, b.jpg, c.jpg",
        {"l.csv": "file,label,phase\na.jpg,x,train\nb.jpg,y,test\nc.jpg,y,spare"},
        "line 4: the split must be",
    ),
    "corrections beside a training table": (
        "a.jpg, b.jpg",
        {"train.csv": "id,label\na,x\nb,y", "fixes.csv": "id,label\na,y"},
        "fixes.csv.*train.csv",
    ),
    "records": (
        "a.jpg, b.jpg",
        {"metadata.jsonl": '{"file_name": "a.jpg", "objects": {"id": [0]}}\n{"file_name": "b.jpg", "objects": {}}'},
        "'objects' holds records",
    ),
    "captions": (
        ",".join(f"{row}.jpg" for row in range(11)),
        {"metadata.csv": "file_name,text\n" + "".join(f"{row}.jpg,{row} cats\n" for row in range(11))},
        "seems to hold labels",
    ),
    "versions beside a table": (
        "whole/a.jpg, whole/b.jpg, cropped/a.jpg, cropped/b.jpg",
        {"l.csv": "image,level\na,0\nb,1"},
        "could be.*image_root.*label_column='folder'",
    ),
    "two data sets": (
        ",".join(f"{home}/{name}.jpg" for home in ("rgb", "ir") for name in "abcd"),
        {f"{home}/train.csv": "id,label\na.jpg,x\nb.jpg,y" for home in ("rgb", "ir")}
        | {f"{home}/test.csv": "id,label\nc.jpg,x\nd.jpg,y" for home in ("rgb", "ir")},
        "'ir', 'rgb' each hold a data set",
    ),
    "classes in the names": (
        "train/cat.0.jpg, train/cat.1.jpg, train/cat.2.jpg, train/pug_dog_0.jpg, train/pug_dog (1).jpg,"
        "val/pug_dog2.jpg, test1/1.jpg, test1/img_2.jpg",
        {},
        "'cat', 'pug_dog'.*label_column='prefix'",
    ),
    "yolo": ("train/images/a.jpg", {"train/labels/a.txt": "0 .5 .5 .1 .1"}, "'a.txt'.*not boxes"),
    "coco": ("train/a.jpg", {"train/_annotations.coco.json": '{"images": []}'}, "coco.json'.*not boxes"),
    "a data set beside other images": (
        "pets/train/cat/a.jpg, pets/test/cat/b.jpg, docs/c.jpg",
        {},
        "'pets' has its own",
    ),
    "predictions beside labels": (
        "a.jpg, b.jpg, c.jpg, d.jpg",
        {"l.csv": "file,pet,pred_class\na.jpg,p,p\nb.jpg,p,q\nc.jpg,q,q\nd.jpg,q,q"},
        "'pet' and 'pred_class' could each",
    ),
    "boxes": (
        "train/a.jpg",
        {"train/_annotations.csv": "filename,class,xmin\na.jpg,cat,1\na.jpg,dog,5"},
        "one label per image",
    ),
}


@pytest.mark.parametrize("layout", REFUSED)
def test_a_folder_with_no_single_reading_is_refused(tmp_path, layout):
    images, texts, message = REFUSED[layout]
    with pytest.raises(ValueError, match=message):
        read(laid_out(tmp_path, images, texts)[0])


@pytest.mark.parametrize(
    ("layout", "options", "labels"),
    [
        ("one box in each image", {"label_column": "class"}, ["cat", "dog"]),
        ("versions beside a table", {"image_root": "whole"}, ["0", "1"]),
        ("classes in the names", {"label_column": "prefix"}, ["cat"] * 3 + ["pug_dog"] * 3),
        ("boxes without titles", {"label_column": "column 6"}, ["cat", "dog"]),
        ("predators", {"label_column": "folder"}, ["pred", "prey"]),
        ("shards", {"label_column": "folder"}, ["part_1", "part_2"]),
        ("two levels", {"label_column": "folder"}, ["north", "north", "south", "south"]),
        ("two levels", {"label_column": "subfolder"}, ["cat", "dog", "cat", "dog"]),
        ("table against folders", {"label_column": "folder"}, ["cat", "dog"]),
        ("table against folders", {"label_column": "label"}, ["dog", "cat"]),
        ("ids in two folders", {"image_root": "images"}, ["x", "y"]),
    ],
)
def test_the_argument_that_a_refusal_names_settles_it(tmp_path, monkeypatch, layout, options, labels):
    monkeypatch.chdir(laid_out(tmp_path, *REFUSED[layout][:2])[0])
    assert list(read(".", **options).table.label) == labels


def test_a_table_that_might_hold_the_labels_is_mentioned(tmp_path):
    samples = read(tree(tmp_path, "north/a.jpg", "south/b.jpg", texts={"l.csv": "Datei;Tier\na.jpg;Katze\nb.jpg;Hund"}))
    assert samples.classes == ["north", "south"] and "label_column='Tier'" in samples.describe()
    assert read(tmp_path, label_column="Tier").classes == ["Hund", "Katze"]


def test_a_large_table_of_something_else_is_not_read_whole(tmp_path, monkeypatch):
    monkeypatch.setattr("dss_audit.read.tables.GLANCE_BYTES", 30)
    monkeypatch.setattr("dss_audit.read.tables.MAX_BYTES", 400)
    texts = {"pixels.csv": "p0,p1,label\n" + "7,8,1\n" * 99, "l.csv": "id,label\n" + "a,x\nb,y\n" * 40}
    assert read(tree(tmp_path, "a.jpg", "b.jpg", texts=texts)).classes == ["x", "y"]
    with pytest.raises(ValueError, match="larger than the limit"):
        read(tmp_path / "pixels.csv")


def test_copies_of_a_folder_are_no_classes_but_the_same_file_names_are_fine(tmp_path):
    tree(tmp_path, *(f"{label}/{number}.png" for label in ("cat", "dog") for number in range(6)))
    assert read(tmp_path).classes == ["cat", "dog"]
    shutil.copytree(tmp_path / "cat", tmp_path / "cat - Copy")
    with pytest.raises(ValueError, match="'cat', 'cat - Copy' are copies"):
        read(tmp_path)
    (tmp_path / "cat - Copy").rename(tmp_path / "small")
    for number in range(6):
        (tmp_path / f"small/{number}.png").unlink()
        picture(f"cat/{number}.png").resize((24, 24)).save(tmp_path / f"small/{number}.jpg", quality=95, subsampling=0)
    with pytest.raises(ValueError, match="'cat', 'small' are copies"):
        read(tmp_path)


def test_clutter_is_ignored_and_all_else_is_listed(tmp_path):
    clutter = [".ipynb_checkpoints/a.jpg", "__MACOSX/car/a.jpg", "car/._a.jpg", "car/Thumbs.db"]
    texts = {"car/notes.txt": "red", "bus/film.mp4": "", "out/report.html": "", ".git/HEAD": ""}
    tree(tmp_path, "car/a.JPG", "van/c.jpg", "loose.jpg", "car/.b.jpg", ".old/d.jpg", *clutter, texts=texts)
    (tmp_path / "car" / "loop").symlink_to(tmp_path)
    samples = read(tmp_path)
    assert found(samples, tmp_path) == [("car/a.JPG", "car", "train"), ("van/c.jpg", "van", "train")]
    listed = ["loose.jpg", "car/.b.jpg", ".old", "car/notes.txt", "bus/film.mp4"]
    assert {name for name, _ in samples.skipped} == {str(tmp_path / name) for name in listed}


def test_what_was_understood_is_described(tmp_path):
    root = tree(
        tmp_path / "pets" / "data", "train/10/a.jpg", "train/9/b.jpg", "train/9/c.jpg", "val/9/d.jpg", "test/e.jpg"
    )
    assert read(root).describe().splitlines() == [
        "pets/data: 4 images, labelled by their folders",
        "  Splits: train 3, val 1",
        "  2 classes: 9 (2), 10 (1)",
        f"  Skipped 1 (it is not in a class folder): '{root / 'test/e.jpg'}'",
    ]


def test_what_hugging_face_caches_beside_a_saved_data_set_is_not_read(tmp_path):
    table = pyarrow.table({"image": ["a.jpg", "b.jpg"], "label": ["x", "y"]})
    for name, rows in ("data-00000-of-00001", table), ("cache-215a643a", table.set_column(1, "label", [["p", "q"]])):
        with pyarrow.ipc.new_stream(str(tmp_path / f"{name}.arrow"), rows.schema) as writer:
            writer.write(rows)
    assert read(tree(tmp_path, "a.jpg", "b.jpg")).classes == ["x", "y"]


@pytest.mark.parametrize("layout", ["splits", "competition", "roboflow"])
def test_a_download_that_holds_itself_again_is_read_once(tmp_path, layout):
    root, rows = laid_out(tmp_path / "xray", *READ[layout])
    laid_out(root / "XRay", *READ[layout])
    samples = read(root)
    assert sorted(found(samples, root)) == sorted(tuple(row) for row in rows if row[1:])
    assert {name for name, _ in samples.skipped} >= {str(root / "XRay" / row[0]) for row in rows}


def test_other_images_of_the_same_names_are_no_second_copy(tmp_path):
    assert len(read(tree(tmp_path, "cat/a.jpg", "cat/cat/a.jpg", "dog/a.jpg")).table) == 3


def test_lists_that_split_in_several_ways_are_not_mixed(tmp_path):
    one, other = "cat/a.jpg\ndog/b.jpg", "cat/c.jpg\ndog/d.jpg"
    texts = {"train1.txt": one, "test1.txt": other, "train2.txt": other, "test2.txt": one}
    samples = read(tree(tmp_path, *one.split(), *other.split(), texts=texts))
    assert len(samples.train) == 4 and "several ways" in samples.describe()


def test_named_folders_below_the_classes_are_mentioned(tmp_path):
    samples = read(tree(tmp_path, "lung/scc/a.jpg", "lung/aca/b.jpg", "colon/normal/c.jpg"))
    assert samples.classes == ["colon", "lung"] and "label_column='subfolder'" in samples.describe()


def test_masks_within_a_class_are_skipped(tmp_path):
    kept = ["cold/c.png", "cold/d_mask.png", "flu/images/a.png"]
    masks = ["cold/c_mask.png", "cold/c_mask_1.png", "flu/masks/a.png"]
    for name in masks:
        picture(name).convert("1").save(tree(tmp_path, name) / name)
    samples = read(tree(tmp_path, *kept))
    assert [row[0] for row in found(samples, tmp_path)] == kept
    assert [name for name, _ in samples.skipped] == [str(tmp_path / name) for name in masks]


def test_a_class_named_like_the_folder_keeps_images_that_also_lie_loose(tmp_path):
    root = tree(tmp_path / "rust", "rust/a.jpg", "clean/b.jpg")
    for name in "rust/a.jpg", "clean/b.jpg":
        shutil.copy(root / name, root)
    assert read(root).classes == ["clean", "rust"]


def test_prefix_is_a_column_if_there_is_one_and_else_keeps_the_lists_of_splits(tmp_path):
    tree(tmp_path, "cat_1.jpg", "dog_1.jpg", texts={"test.txt": "dog_1 2 7"})
    assert found(read(tmp_path, label_column="prefix"), tmp_path)[1] == ("dog_1.jpg", "dog", "test")
    tree(tmp_path, texts={"l.csv": "file,prefix\ncat_1.jpg,x\ndog_1.jpg,y"})
    assert list(read(tmp_path, label_column="prefix").table.label) == ["x", "y"]


def test_tables_of_boxes_or_of_the_same_classes_need_no_notice(tmp_path):
    texts = {"cat/boxes.txt": "a.jpg\t0\t1\t63\t60", "numbers.txt": "cat/a.jpg 0\ndog/b.jpg 1"}
    assert read(tree(tmp_path, "cat/a.jpg", "dog/b.jpg", texts=texts)).notices == []


def test_splits_that_were_not_understood_are_mentioned(tmp_path):
    samples = read(tree(tmp_path, "cat/a.jpg", "dog/b.jpg", texts={"datasplits.mat": ""}))
    assert "No splits were understood from 'datasplits.mat'" in samples.describe()


def test_the_images_in_a_table_of_no_split_are_listed(tmp_path):
    content = (tree(tmp_path / "source", "a.png") / "a.png").read_bytes()
    for name in "train", "extra":
        pyarrow.parquet.write_table(
            pyarrow.table({"image": [content] * 2, "label": ["x", "y"]}), tmp_path / f"{name}.parquet"
        )
    samples = read(tmp_path)
    assert len(samples.table) == 2 and {"extra.parquet/0", "extra.parquet/1"} <= dict(samples.skipped).keys()
