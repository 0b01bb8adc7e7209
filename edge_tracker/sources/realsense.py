"""RealSense cameras and recordings. Depth is returned unaligned, and aligned per crop."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pyrealsense2 as rs

from edge_tracker.errors import SourceError
from edge_tracker.geometry.camera import Intrinsics
from edge_tracker.geometry.depth_alignment import StereoCalibration, UnalignedDepth
from edge_tracker.sources.base import Frame, FrameGenerator, Source
from edge_tracker.sources.live import LiveSource

FRAME_TIMEOUT_MS = 5000
PLAYBACK_POLL_MS = 200
_BGR_CONVERSIONS = {
    "bgr8": None,
    "rgb8": cv2.COLOR_RGB2BGR,
    "rgba8": cv2.COLOR_RGBA2BGR,
    "bgra8": cv2.COLOR_BGRA2BGR,
    "yuyv": cv2.COLOR_YUV2BGR_YUYV,
    "uyvy": cv2.COLOR_YUV2BGR_UYVY,
    "y8": cv2.COLOR_GRAY2BGR,
}


@contextmanager
def _wrap_errors(message: str, hint: str) -> Iterator[None]:
    """Convert RuntimeError, pyrealsense2's only exception type, to `SourceError`."""
    try:
        yield
    except RuntimeError as error:
        raise SourceError(f"{message}: {error}. {hint}") from error


def _get_intrinsics(stream: Any) -> Intrinsics:
    intrinsics = stream.as_video_stream_profile().get_intrinsics()
    return Intrinsics(intrinsics.fx, intrinsics.fy, intrinsics.ppx, intrinsics.ppy)


def _get_distortion(intrinsics: Any) -> tuple[float, ...]:
    """librealsense's three Brown-Conrady models differ only in second-order terms."""
    return tuple(intrinsics.coeffs) if "brown_conrady" in intrinsics.model.name else ()


class _FramesetConverter:
    """Reads a pipeline profile's calibration, and converts its framesets to `Frame`."""

    def __init__(self, profile: Any) -> None:
        color, depth = profile.get_stream(rs.stream.color), profile.get_stream(rs.stream.depth)
        extrinsics, video_profile = color.get_extrinsics_to(depth), color.as_video_stream_profile()
        self.calibration = StereoCalibration(
            _get_intrinsics(color),
            _get_intrinsics(depth),
            np.reshape(extrinsics.rotation, (3, 3)).T,  # Stored in column-major order.
            np.array(extrinsics.translation),
            (video_profile.width(), video_profile.height()),
            _get_distortion(video_profile.get_intrinsics()),
        )
        self.fps = float(color.fps())
        depth_scales = (
            sensor.get_option(rs.option.depth_units)
            for sensor in profile.get_device().query_sensors()
            if sensor.supports(rs.option.depth_units)
        )
        self.depth_scale = next(depth_scales, 0.0)
        color_format = color.format().name
        if not self.depth_scale or color_format not in _BGR_CONVERSIONS:
            raise RuntimeError(
                "expected an RGB, YUV or 8-bit gray color format and nonzero depth_units, "
                f"got {color_format} and {self.depth_scale}"
            )
        self._bgr_conversion = _BGR_CONVERSIONS[color_format]
        self._last_frame_number = None

    def convert_frameset(self, frameset: Any) -> Frame | None:
        """Return None if `frameset` has no new color frame.

        Pixels are copied, because retained array views would exhaust the library's frame pool.
        """
        color, depth = frameset.get_color_frame(), frameset.get_depth_frame()
        if not color or color.get_frame_number() == self._last_frame_number:
            return None
        self._last_frame_number = color.get_frame_number()
        pixels, conversion = np.asarray(color.get_data()), self._bgr_conversion
        if conversion in (cv2.COLOR_YUV2BGR_YUYV, cv2.COLOR_YUV2BGR_UYVY):
            pixels = pixels.view(np.uint8).reshape(color.get_height(), -1, 2)
        pixels = pixels.copy() if conversion is None else cv2.cvtColor(pixels, conversion)
        unaligned_depth = (
            UnalignedDepth(np.array(depth.get_data()), self.depth_scale, self.calibration)
            if depth
            else None
        )
        return Frame(pixels, color.get_timestamp() / 1000, unaligned_depth)


class _RealSenseSource(Source):
    """Reads the calibration on construction, and starts a new pipeline for each iteration."""

    def _resolve_config(self, config: Any) -> None:
        self._config = config
        converter = _FramesetConverter(config.resolve(rs.pipeline_wrapper(rs.pipeline())))
        self.intrinsics, self.fps = converter.calibration.color, converter.fps
        self.depth_scale = converter.depth_scale

    @contextmanager
    def _start_pipeline(self) -> Iterator[tuple[Any, Any, _FramesetConverter]]:
        """Yield the pipeline, its device and a converter for its framesets."""
        pipeline = rs.pipeline()
        # `start` reuses this device. Real-time playback would drop frames from the start.
        device = self._config.resolve(rs.pipeline_wrapper(pipeline)).get_device()
        if device.is_playback():
            device.as_playback().set_real_time(False)
        profile = pipeline.start(self._config)
        try:
            yield pipeline, device, _FramesetConverter(profile)
        finally:
            with suppress(RuntimeError):  # `stop` raises if the camera was disconnected.
                pipeline.stop()


class RealSenseRecording(_RealSenseSource):
    """Every frame of a .bag or .db3 file, at the consumer's rate."""

    def __init__(self, path: Path) -> None:
        self.path = path
        config = rs.config()
        with self._wrap_playback_errors():
            config.enable_device_from_file(str(path), repeat_playback=False)
            self._resolve_config(config)

    def _wrap_playback_errors(self) -> Any:
        return _wrap_errors(
            f"Cannot play {self.path}",
            "Check that the recording is complete and has color and depth streams.",
        )

    def __iter__(self) -> FrameGenerator:
        with self._wrap_playback_errors(), self._start_pipeline() as (pipeline, device, converter):
            playback, waited_ms, frame_count = device.as_playback(), 0, 0
            while waited_ms < FRAME_TIMEOUT_MS:
                has_frames, frameset = pipeline.try_wait_for_frames(PLAYBACK_POLL_MS)
                waited_ms = 0 if has_frames else waited_ms + PLAYBACK_POLL_MS
                if has_frames and (frame := converter.convert_frameset(frameset)):
                    frame_count += 1
                    yield frame
                # Only the playback status distinguishes the end of the file from a timeout.
                elif (
                    not has_frames
                    and frame_count
                    and playback.current_status() == rs.playback_status.stopped
                ):
                    return
            raise RuntimeError(f"timed out after {frame_count} frames")

    def list_files(self) -> list[Path]:
        return [self.path]


class RealSenseCamera(LiveSource, _RealSenseSource):
    """A connected camera, selected by `serial` if given. `options` are those of `LiveSource`."""

    def __init__(
        self,
        serial: str | None = None,
        size: tuple[int, int] = (640, 480),
        fps: int = 30,
        **options: Any,
    ) -> None:
        options.setdefault("retry_delay_seconds", 3.0)
        super().__init__(f"the RealSense {serial or 'camera'}", **options)
        config = rs.config()
        if serial:
            config.enable_device(serial)
        config.enable_stream(rs.stream.color, *size, rs.format.bgr8, fps)
        config.enable_stream(rs.stream.depth, rs.format.z16, fps)
        with self._wrap_device_errors():
            self._resolve_config(config)
        self._device: Any = None

    def _wrap_device_errors(self) -> Any:
        return _wrap_errors(
            f"Cannot read {self.label}", "Check its USB 3 cable and power, and the udev rules."
        )

    def read_device(self) -> FrameGenerator:
        with self._wrap_device_errors(), self._start_pipeline() as (pipeline, device, converter):
            self._device = device
            while True:
                if frame := converter.convert_frameset(pipeline.wait_for_frames(FRAME_TIMEOUT_MS)):
                    yield frame

    def prepare_reconnect(self, has_streamed: bool) -> bool:
        """Always reset and retry, since an earlier process may have left the camera hung."""
        device, self._device = self._device, None
        if device is not None:
            with suppress(RuntimeError):
                device.hardware_reset()
        return True
