"""Live sources read through OpenCV: USB and CSI cameras, network streams and pipelines."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import cv2

from edge_tracker.errors import SourceError
from edge_tracker.sources.base import Frame, FrameGenerator
from edge_tracker.sources.gstreamer import (
    LIVE_SINK,
    create_rtsp_pipeline,
    has_gstreamer,
    has_hardware_decoder,
    read_pipeline,
)
from edge_tracker.sources.live import LiveSource

NETWORK_TIMEOUT_MS = 5000


class OpenCvCamera(LiveSource):
    """A `cv2.VideoCapture`. Messages show `label`, since `address` may contain a password."""

    def __init__(
        self,
        address: str | int,
        api: int,
        label: str,
        hint: str,
        parameters: Sequence[int] = (),
        **options: Any,
    ) -> None:
        super().__init__(label, **options)
        self._capture_arguments = (address, api, list(parameters)) if parameters else (address, api)
        self._hint = hint

    def read_device(self) -> FrameGenerator:
        capture = cv2.VideoCapture(*self._capture_arguments)
        try:
            if not capture.isOpened():
                raise SourceError(f"Cannot open {self.label}. {self._hint}")
            self._set_fps(capture.get(cv2.CAP_PROP_FPS))
            while True:
                has_frame, color = capture.read()
                if not has_frame:
                    raise SourceError(f"Lost the connection to {self.label}. {self._hint}")
                yield Frame(color, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
        finally:
            capture.release()

    def _set_fps(self, fps: float) -> None:
        self.fps = fps if 0 < fps < 1000 else self.fps


class HardwareRtspCamera(OpenCvCamera):
    """Uses a Jetson's hardware decoder, and falls back to FFmpeg if that yields no frame."""

    _has_hardware_decoded = False

    def read_device(self) -> FrameGenerator:
        pipeline = create_rtsp_pipeline(str(self._capture_arguments[0]), NETWORK_TIMEOUT_MS)
        with closing(read_pipeline(pipeline, NETWORK_TIMEOUT_MS / 1000)) as frames:
            for frame, fps in frames:
                self._has_hardware_decoded = True
                self._set_fps(fps)
                yield frame
        if self._has_hardware_decoded:
            raise SourceError(f"Lost the connection to {self.label}. {self._hint}")
        yield from super().read_device()


def create_usb_camera(device: int | str, **options: Any) -> LiveSource:
    api = cv2.CAP_V4L2 if sys.platform == "linux" else cv2.CAP_ANY
    hint = "Check the cable, that no other process has it open, and membership of the video group."
    return OpenCvCamera(device, api, f"the camera {device}", hint, **options)


def redact_url(url: str) -> str:
    """Return only the scheme, host and port. The path and query may also contain a password."""
    match = re.fullmatch(r"(\w+://)(?:[^/?#]*@)?([\w.-]+(?::\d+)?)(?:[/?][^@]*)?", url)
    return match[1] + match[2] if match else url.partition(":")[0] + "://..."


def create_network_stream(url: str, **options: Any) -> LiveSource:
    properties = {
        "CAP_PROP_OPEN_TIMEOUT_MSEC": NETWORK_TIMEOUT_MS,
        "CAP_PROP_READ_TIMEOUT_MSEC": NETWORK_TIMEOUT_MS,
        "CAP_PROP_N_THREADS": 1,  # Each additional decoding thread adds a frame of latency.
    }
    parameters = [
        item
        for name, value in properties.items()
        if hasattr(cv2, name)
        for item in (getattr(cv2, name), value)
    ]
    hint = "Check the URL, the username and password, and the network connection."
    is_rtsp = url.lower().startswith("rtsp://")
    camera_class = HardwareRtspCamera if is_rtsp and has_hardware_decoder() else OpenCvCamera
    return camera_class(
        url, cv2.CAP_FFMPEG, f"the stream {redact_url(url)}", hint, parameters, **options
    )


def create_gstreamer_source(pipeline: str, **options: Any) -> LiveSource:
    """Append a BGR appsink if `pipeline` has none. Raises `SourceError` without GStreamer."""
    if not has_gstreamer():
        raise SourceError(
            "This OpenCV build has no GStreamer support. On a Jetson, uninstall opencv-python to "
            "use JetPack's build. Elsewhere, use the distribution's python3-opencv."
        )
    label = "the pipeline from " + re.split(r"[^\w-]", pipeline.strip())[0]
    pipeline = pipeline if "appsink" in pipeline else f"{pipeline} ! {LIVE_SINK}"
    return OpenCvCamera(
        pipeline, cv2.CAP_GSTREAMER, label, "Test it with gst-launch-1.0.", **options
    )


def create_csi_camera(
    sensor_id: int = 0, size: tuple[int, int] = (1280, 720), fps: int = 30, **options: Any
) -> LiveSource:
    return create_gstreamer_source(
        f"nvarguscamerasrc sensor-id={sensor_id:d} ! "
        f"video/x-raw(memory:NVMM),width={size[0]:d},height={size[1]:d},framerate={fps:d}/1 ! "
        "nvvidconv ! video/x-raw,format=BGRx",
        **options,
    )
