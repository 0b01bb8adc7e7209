"""GStreamer pipelines that use a Jetson's hardware decoder, read with `cv2.VideoCapture`."""

from __future__ import annotations

import re
import threading
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Generator
from urllib.parse import quote

import cv2

from edge_tracker.sources.base import Frame
from edge_tracker.utils import system_info

# On a Jetson, decodebin selects nvv4l2decoder. This element copies its frames to system memory.
HARDWARE_CONVERTER = "nvvidconv"
_BGR_SINK = "videoconvert ! video/x-raw,format=BGR ! appsink drop={} max-buffers=1 sync=false"
LIVE_SINK, FILE_SINK = _BGR_SINK.format("true"), _BGR_SINK.format("false")
RELEASE_TIMEOUT_SECONDS = 1.0
_URL_DELIMITERS = "%/:?#[]@!$&'()*+,;="


def has_gstreamer() -> bool:
    return bool(re.search(r"GStreamer:\s+YES", cv2.getBuildInformation()))


def has_hardware_decoder() -> bool:
    return system_info.is_jetson() and has_gstreamer()


def create_rtsp_pipeline(url: str, timeout_ms: int) -> str:
    # Percent-encoding leaves no quote or backslash that could terminate the property value.
    return (
        f'rtspsrc location="{quote(url, _URL_DELIMITERS)}" protocols=tcp latency=0 '
        f"tcp-timeout={timeout_ms * 1000} ! application/x-rtp,media=video ! decodebin ! "
        f"{HARDWARE_CONVERTER} ! video/x-raw,format=BGRx ! {LIVE_SINK}"
    )


def create_file_pipeline(path: Path) -> str:
    return (
        f"uridecodebin uri={path.resolve().as_uri()} ! "
        f"{HARDWARE_CONVERTER} ! video/x-raw,format=BGRx ! {FILE_SINK}"
    )


def read_pipeline(
    pipeline: str, timeout_seconds: float
) -> Generator[tuple[Frame, float], None, None]:
    """Yield each frame and the frame rate, until the pipeline ends, fails or times out.

    OpenCV 4.5's GStreamer backend has no timeout, so a daemon thread makes the blocking calls.
    """
    requests: SimpleQueue[bool] = SimpleQueue()
    responses: SimpleQueue[tuple[Frame, float] | None] = SimpleQueue()

    def serve_requests() -> None:
        capture = cv2.VideoCapture(pipeline, cv2.CAP_GSTREAMER)
        try:
            while requests.get() and (color := capture.read()[1]) is not None:
                frame = Frame(color, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
                responses.put((frame, capture.get(cv2.CAP_PROP_FPS)))
        finally:
            responses.put(None)
            capture.release()

    reader_thread = threading.Thread(
        target=serve_requests, name="edge-tracker-gstreamer", daemon=True
    )
    reader_thread.start()
    try:
        with suppress(Empty):
            requests.put(True)
            while response := responses.get(timeout=timeout_seconds):
                yield response
                requests.put(True)
    finally:
        requests.put(False)
        reader_thread.join(RELEASE_TIMEOUT_SECONDS)
