"""Single-object tracking for drones."""

import os
from importlib.util import find_spec

# ONNX Runtime reads this when it starts. By default it stores a device ID and uploads telemetry.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

if find_spec("cv2") is None:  # on a Jetson, pip leaves OpenCV to JetPack
    raise ImportError(
        "edge-tracker needs OpenCV. On a Jetson, install nvidia-jetpack and make the venv with "
        "--system-site-packages. Elsewhere, run `pip install opencv-python`."
    )

from edge_tracker.errors import (
    BackendError,
    DataError,
    EdgeTrackerError,
    InputError,
    LinkError,
    MissingExtraError,
    ModelError,
    SourceError,
    StateError,
)
from edge_tracker.geometry.box import Box
from edge_tracker.geometry.camera import Intrinsics
from edge_tracker.geometry.geolocation import CameraPose, GeoPosition
from edge_tracker.tracker import Tracker
from edge_tracker.tracker_group import TrackerGroup
from edge_tracker.tracking.geolocation import geolocate_target
from edge_tracker.tracking.result import Result, State
from edge_tracker.version import __version__

__all__ = [
    "BackendError",
    "Box",
    "CameraPose",
    "DataError",
    "EdgeTrackerError",
    "GeoPosition",
    "InputError",
    "Intrinsics",
    "LinkError",
    "MissingExtraError",
    "ModelError",
    "Result",
    "SourceError",
    "State",
    "StateError",
    "Tracker",
    "TrackerGroup",
    "__version__",
    "geolocate_target",
]
