import csv
import socket
import time
from pathlib import Path

import cv2
import numpy as np

from edge_tracker.evaluation.runner import track_sequence
from edge_tracker.geometry.box import compute_iou

ROOT = Path(__file__).resolve().parents[1]


def write_video(path, frames, codec="mp4v"):
    frames = list(frames)
    writer = cv2.VideoWriter(
        str(path), cv2.VideoWriter.fourcc(*codec), 30, frames[0].color.shape[1::-1]
    )
    for frame in frames:
        writer.write(frame.color)
    writer.release()
    return path


def add_noise(color, seed):
    """Sensor noise, without which a static scene is a frozen video."""
    noise = np.random.default_rng(seed).integers(0, 3, (len(color), 1, 1), np.uint8)
    return np.minimum(color, 253) + noise


def write_sequence(directory, synthetic_sequence, video=True):
    directory.mkdir(parents=True)
    if video:
        write_video(directory / "color.mp4", synthetic_sequence)
    for index, frame in enumerate(synthetic_sequence):
        for name, image in (("color", None if video else frame.color), ("depth", frame.depth)):
            if image is not None:
                (directory / name).mkdir(exist_ok=True)
                cv2.imwrite(str(directory / name / f"{index}.png"), image)
    np.savetxt(directory / "groundtruth.txt", synthetic_sequence.compute_boxes(), "%.2f", ",")
    return directory


def read_rows(path):
    with open(path, newline="") as file:
        return list(csv.DictReader(file))


def get_row_boxes(rows):
    return np.array([[float(row[name]) for name in "xywh"] for row in rows])


def track_frames(tracker, frames, box):
    return [result for _, result in track_sequence(tracker, frames, box)]


def compute_ious(results, expected_boxes):
    return compute_iou(np.array([result.box for result in results]), np.asarray(expected_boxes))


def assert_one_line_error(outcome, *words):
    assert outcome.status != 0
    assert len(outcome.err.splitlines()) == 1, outcome.err
    for word in words:
        assert word in outcome.err


def find_free_port(socket_type=socket.SOCK_DGRAM):
    with socket.socket(socket.AF_INET, socket_type) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, timeout_seconds=30):
    deadline = time.monotonic() + timeout_seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"timed out after {timeout_seconds} s"
        time.sleep(0.005)
    return value
