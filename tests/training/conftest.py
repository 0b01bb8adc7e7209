import json

import cv2
import numpy as np
import pytest
from helpers import write_sequence

from edge_tracker.sources.synthetic import SyntheticSequence
from edge_tracker.training.dataset import load_training_dataset

TRIANGLE = [20, 20, 90, 30, 50, 80]


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    write_sequence(root / "video", SyntheticSequence(12, absent_frame_range=range(4, 6)))
    write_sequence(root / "rgbd", SyntheticSequence(4, seed=1, depth=True), video=False)
    (root / "coco" / "images").mkdir(parents=True)
    for index in range(3):
        image = np.zeros((100, 120, 3), np.uint8)
        cv2.fillPoly(image, [np.reshape(TRIANGLE, (3, 2))], (255, 60 * index, 200))
        cv2.imwrite(str(root / "coco" / "images" / f"{index}.png"), image)
    content = {
        "images": [{"id": index, "file_name": f"{index}.png"} for index in range(3)],
        "annotations": [
            {"image_id": index, "bbox": [20, 20, 70, 60], "segmentation": [TRIANGLE] * (index > 0)}
            for index in range(3)
        ],
    }
    (root / "coco" / "annotations.json").write_text(json.dumps(content))
    return root


@pytest.fixture(scope="module")
def dataset(data_directory):
    return load_training_dataset([data_directory])
