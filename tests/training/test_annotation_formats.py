"""Annotation tools' exports, unusable sequences, and the identity of a data set."""

import json
import shutil

import cv2
import numpy as np
import pytest
from helpers import assert_one_line_error

from edge_tracker import DataError
from edge_tracker.training.dataset import load_training_dataset

BOX = (20, 10, 40, 50)
CVAT_XML = """<?xml version="1.0" encoding="utf-8"?>
<annotations><version>1.1</version><track id="0" label="car">
<box frame="10" outside="0" occluded="0" xtl="20.00" ytl="10.00" xbr="60.00" ybr="60.00"/>
<box frame="15" outside="1" occluded="0" xtl="20.00" ytl="10.00" xbr="60.00" ybr="60.00"/>
</track></annotations>"""
COCO_JSON = json.dumps(
    {"images": [{"id": 1, "file_name": "a.png"}], "annotations": [{"image_id": 1, "bbox": BOX}]}
)


def write_files(directory, files):
    """A content of None is a 200×100 image."""
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            cv2.imwrite(str(directory / name), np.zeros((100, 200), np.uint8))
        else:
            (directory / name).write_text(content)


@pytest.mark.parametrize(
    "files",
    [
        {"result.json": COCO_JSON, "images/a.png": None, "notes.json": "{}"},
        {
            "labels/train/a.b.txt": "3 0.2 0.35 0.2 0.5\n",
            "images/train/a.b.JPG": None,
            "labels/classes.txt": "car",
        },
        {
            "data/a.txt": "0 0.1 0.1 0.3 0.1 0.2 0.6",
            "data/a.png": None,
            "data/b.txt": "",
            "data/b.png": None,
        },
        {
            "annotations.xml": CVAT_XML,
            "images/frame_000010.PNG": None,
            "images/frame_000015.PNG": None,
        },
        {"gt/gt.txt": "1,1,21,11,40,50,1,1,1", "gt/labels.txt": "car", "img1/000001.png": None},
    ],
    ids=["coco", "yolo", "yolo polygon", "cvat", "mot"],
)
def test_export_gives_expected_box(tmp_path, files):
    write_files(tmp_path, files)
    dataset = load_training_dataset([tmp_path])
    ((instance,),) = dataset.tracks + dataset.box_images + dataset.mask_images
    assert instance.box == pytest.approx(BOX) and instance.frame_index == 0


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"a.txt": "0 40 35 40 50", "a.png": None}, "line 1: not a YOLO row"),
        ({"a.xml": CVAT_XML}, "name its video a.mp4"),
        ({"a.xml": CVAT_XML[:-30], "images/0.png": None}, "not valid CVAT XML"),
    ],
)
def test_invalid_export_names_cause(tmp_path, files, cause):
    write_files(tmp_path, files)
    with pytest.raises(DataError, match=cause):
        load_training_dataset([tmp_path])


@pytest.mark.parametrize("content", ["1,2,3", "1,2,30,40\n1,2,30,40"])
def test_training_skips_unusable_sequence(sequence_directory, tmp_path, content):
    for name in ("bad", "good"):
        shutil.copytree(sequence_directory, tmp_path / name)
    (tmp_path / "bad" / "groundtruth.txt").write_text(content)
    with pytest.warns(UserWarning, match="Skipped for training: .*bad"):
        assert [scene.name for scene in load_training_dataset([tmp_path]).scenes] == ["good"]


def test_run_is_identified_by_content_and_not_location(cli, sequence_directory, tmp_path):
    arguments = "train", "finetune", "--steps", 1, "--no-int8", "--out", tmp_path / "run", "--data"
    assert cli(*arguments, sequence_directory).status == 0
    moved = shutil.copytree(sequence_directory, tmp_path / "moved")
    assert cli(*arguments, moved).status == 0
    np.savetxt(moved / "groundtruth.txt", np.loadtxt(moved / "groundtruth.txt", delimiter=",") + 1)
    assert_one_line_error(cli(*arguments, moved), "other data")
