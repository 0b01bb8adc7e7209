import json

import pytest

from edge_tracker import DataError
from edge_tracker.datasets.coco import find_coco_files, read_coco_file

TRIANGLE = [20, 20, 90, 30, 50, 80]
BOX = [20, 20, 70, 60]


def create_file(path, content=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content)
    return path


def write_coco_file(path, annotations, file_names=("a.jpg",)):
    content = {
        "images": [{"id": index, "file_name": name} for index, name in enumerate(file_names)],
        "annotations": [{"image_id": 0, "bbox": BOX, **entry} for entry in annotations],
    }
    return create_file(path, json.dumps(content))


def is_wide(box):
    return box.w >= 6


def test_find_coco_files_matches_prefixes(tmp_path):
    names = ["annotations.json", "a/_annotations.coco.json", "b/instances_val.json"]
    for name in [*names, "captions.json", "annotations.txt", ".hidden/annotations.json"]:
        create_file(tmp_path / name)
    assert list(find_coco_files(tmp_path)) == [tmp_path / name for name in names]


@pytest.mark.parametrize(
    "directory", ["annotations/images", "annotations", "val2017", "images/val2017", "images"]
)
def test_read_coco_file_locates_image_directory(directory, tmp_path):
    image_path = create_file(tmp_path / directory / "day" / "a.jpg")
    path = write_coco_file(tmp_path / "annotations/instances_val2017.json", [{}], ["day\\a.jpg"])
    assert read_coco_file(path, is_wide) == [(image_path, tuple(BOX), ())]


def test_read_coco_file_filters_objects_and_polygons(tmp_path):
    create_file(tmp_path / "a.jpg")
    annotations = [
        {"segmentation": [TRIANGLE, [1, 2, 3, 4]]},
        {"segmentation": {"counts": "run-length", "size": [100, 120]}},
        {"segmentation": [TRIANGLE], "bbox": [20, 20, 10, 10]},
        {"iscrowd": 1},
        {"bbox": [20, 20, 2, 60]},
    ]
    path = write_coco_file(tmp_path / "annotations.json", annotations)
    objects = read_coco_file(path, is_wide, min_polygon_size=32)
    assert [len(coco_object.polygons) for coco_object in objects] == [1, 0, 0]
    assert objects[0].polygons[0].tolist() == [[20, 20], [90, 30], [50, 80]]


def test_read_coco_file_raises_for_missing_annotated_image(tmp_path):
    create_file(tmp_path / "a.jpg")
    path, file_names = tmp_path / "annotations.json", ["a.jpg", "b.jpg"]
    assert len(read_coco_file(write_coco_file(path, [{}], file_names), is_wide)) == 1
    with pytest.raises(DataError, match=r"b\.jpg, which does not exist"):
        read_coco_file(write_coco_file(path, [{"image_id": 1}], file_names), is_wide)
