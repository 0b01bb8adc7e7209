"""Checks the installed wheel in an environment without PyTorch. Run by .ci/base-install."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np

from edge_tracker.geometry.box import compute_iou
from edge_tracker.sources.synthetic import SyntheticSequence

WORKSTATION_PYTHON = (Path(__file__).parents[1] / ".python-version").read_text().strip()
python_version = f"{sys.version_info.major}.{sys.version_info.minor}"
assert python_version in ("3.8", WORKSTATION_PYTHON)
assert importlib.util.find_spec("torch") is None
executable = str(Path(sys.executable).with_name("edge-tracker"))

sequence = SyntheticSequence(60)
Path("sequence/color").mkdir(parents=True)
for index, frame in enumerate(sequence):
    cv2.imwrite(f"sequence/color/{index}.jpg", frame.color)
np.savetxt("sequence/groundtruth.txt", sequence.compute_boxes(), delimiter=",")

for precision in ("fp32", "int8"):
    arguments = ["sequence", "--out", "rows.csv", "--video", "out.mp4", "--precision", precision]
    subprocess.run([executable, "track", *arguments], check=True)
    boxes = np.loadtxt("rows.csv", delimiter=",", skiprows=1, usecols=(1, 2, 3, 4))
    assert compute_iou(boxes, sequence.compute_boxes()).mean() > 0.6
subprocess.run([executable, "eval", "lite", "--data", "sequence"], check=True)
subprocess.run([executable, "--help"], check=True, capture_output=True)
subprocess.run([executable, "demo", "--out", "demo"], check=True)

expected_requirement = (
    f"Python {WORKSTATION_PYTHON}" if python_version == "3.8" else "the 'export' extra"
)
for arguments, expected_hint in (
    ("track sequence --model emt", "on a workstation"),
    ("export lite --out bundle", "'export' extra"),
    ("calibrate lite --data sequence --out bundle", "'export' extra"),
    ("train finetune --data sequence", "'export' extra"),
):
    process = subprocess.run([executable, *arguments.split()], capture_output=True, text=True)
    assert process.returncode == 1, process.stderr
    assert f"needs {expected_requirement}" in process.stderr, process.stderr
    assert expected_hint in process.stderr, process.stderr
print(f"The base package tracks on Python {python_version} without PyTorch.")
