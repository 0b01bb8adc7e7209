import json
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import pytest

from edge_tracker import DataError
from edge_tracker.datasets.discovery import discover_sequences
from edge_tracker.datasets.frame_ranges import UAV123_FIRST_FRAMES
from edge_tracker.evaluation.runner import evaluate_sequence

ROWS = "21,11,8,6\n22,11,8,6\n23,11,8,6\n"
IMAGE = cv2.imencode(".png", np.zeros((32, 48, 3), np.uint8))[1].tobytes()


def create_files(root, entries):
    """Create a directory of that many frames for each integer, and a file for each string."""
    for name, content in entries.items():
        path = root / name
        if isinstance(content, int):
            path.mkdir(parents=True)
            for index in range(1, content + 1):
                (path / f"{index:06}.jpg").write_bytes(IMAGE)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content)
    return root


def summarize_sequences(root):
    """Return each sequence's first frame number, frame count and box x values, by name."""
    return {
        sequence.name: (
            int(sequence.source.list_files()[0].stem),
            sequence.source.frame_count,
            [None if np.isnan(x) else x for x in sequence.boxes[:, 0]],
        )
        for sequence in discover_sequences(root)
    }


ONE_BASED, ZERO_BASED = (1, 3, [20, 21, 22]), (1, 3, [21, 22, 23])


@pytest.mark.parametrize(
    ("entries", "expected"),
    [
        pytest.param(
            {"Car/img": 3, "Car/groundtruth_rect.txt": ROWS}, {"Car": ONE_BASED}, id="DTB70"
        ),
        pytest.param(
            {
                "Jog/img": 3,
                "Jog/groundtruth_rect.1.txt": "",
                "Jog/groundtruth_rect.2.txt": ROWS,
                "David/img": 302,
                "David/groundtruth_rect.txt": ROWS,
            },
            {"Jog-2": ONE_BASED, "David": (300, 3, [20, 21, 22])},
            id="OTB",
        ),
        pytest.param(
            {
                "data_seq/UAV123/car16": 420,
                "anno/UAV123/car16_1.txt": ROWS,
                "anno/UAV123/car16_2.txt": ROWS,
                "anno/UAV123/att/car16_1.txt": "0,1",
                "anno/UAV20L/car16.txt": ROWS,
            },
            {"car16_1": ONE_BASED, "car16_2": (415, 3, [20, 21, 22])},
            id="UAV123",
        ),
        pytest.param(
            {
                "data_seq/UAV123_10fps/car1": 9,
                "anno/UAV123_10fps/car1_2.txt": ROWS,
                "configSeqs.m": "struct('name','car1_2','path','x','startFrame',5,'endFrame',7),",
            },
            {"car1_2": (5, 3, [20, 21, 22])},
            id="UAV123@10fps",
        ),
        pytest.param(
            {"V4R/data_seq/bike_2": 3, "V4R/anno/bike_2.txt": ROWS},
            {"bike_2": ONE_BASED},
            id="UAVTrack112",
        ),
        pytest.param(
            {
                "val/list.txt": "a",
                "val/a": 3,
                "val/a/groundtruth.txt": ROWS,
                "val/a/cover.label": "8\n0\n3\n",
            },
            {"a": (1, 3, [21, None, 23])},
            id="GOT-10k",
        ),
        pytest.param(
            {
                "cat/cat-1/img": 3,
                "cat/cat-1/groundtruth.txt": ROWS,
                "cat/cat-1/full_occlusion.txt": "0,1,0",
                "cat/cat-1/out_of_view.txt": "0,0,1\n",
            },
            {"cat-1": (1, 3, [20, None, None])},
            id="LaSOT",
        ),
        pytest.param(
            {"cup/color": 3, "cup/depth": 3, "cup/groundtruth.txt": ROWS},
            {"cup": ZERO_BASED},
            id="DepthTrack, CDTB",
        ),
        pytest.param({"S01": 3, "S01_gt.txt": ROWS}, {"S01": ONE_BASED}, id="UAVDT"),
    ],
)
def test_discover_sequences_reads_each_layout(tmp_path, entries, expected):
    assert summarize_sequences(create_files(tmp_path, entries)) == expected


@pytest.mark.parametrize(
    ("subset", "frames_directory"), [("anno/UAV20L", "data_seq/UAV123"), ("anno_l", "data_seq")]
)
def test_discover_sequences_selects_subset_by_annotation_directory(
    tmp_path, subset, frames_directory
):
    create_files(
        tmp_path,
        {f"{frames_directory}/car": 3, f"{subset}/car.txt": ROWS, "anno/UAV123/car_1.txt": ROWS},
    )
    assert summarize_sequences(tmp_path / subset) == {"car": ONE_BASED}


def test_discover_sequences_drops_trailing_empty_rows(tmp_path):
    create_files(tmp_path, {"a/color": 3, "a/groundtruth.txt": ROWS + ",,,\n,,,\n"})
    assert summarize_sequences(tmp_path) == {"a": ZERO_BASED}


def test_discover_sequences_disambiguates_duplicate_names(tmp_path):
    for day in ("monday", "friday"):
        create_files(tmp_path, {f"{day}/car/color": 3, f"{day}/car/groundtruth.txt": ROWS})
    assert len(summarize_sequences(tmp_path)) == 2


def test_uav123_first_frames_match_got10k_toolkit():
    path = Path(find_spec("got10k").origin).parent / "datasets" / "uav123.json"
    sequences = json.loads(path.read_text())["UAV123"]
    first_frames = {
        name: entry["start_frame"] for name, entry in sequences.items() if entry["start_frame"] > 1
    }
    assert first_frames == UAV123_FIRST_FRAMES


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"a/color": 3}, "No annotated sequences"),
        ({"a/groundtruth.txt": ROWS}, "no frames"),
        ({"data_seq/UAV123_10fps/car1": 9, "anno/UAV123_10fps/car1_2.txt": ROWS}, "configSeqs.m"),
        ({"a/color": 4, "a/groundtruth.txt": ROWS}, "3 boxes for 4 frames"),
        ({"a/color": 2, "a/groundtruth.txt": ROWS}, "3 boxes for 2 frames"),
        ({"a": 3, "a/groundtruth.txt": "21,11,8,6"}, "test split"),
        ({"a": 1, "a/groundtruth.txt": "nan,nan,nan,nan"}, "no frame with a visible target"),
    ],
)
def test_invalid_sequence_raises_data_error(tmp_path, tracker, entries, message):
    with pytest.raises(DataError, match=message):
        evaluate_sequence(tracker, *discover_sequences(create_files(tmp_path, entries)))
