"""Video output annotated with the box, state, confidence and distance."""

from __future__ import annotations

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edge_tracker.errors import InputError
from edge_tracker.tracking.result import Result, State
from edge_tracker.utils.files import name_write_errors
from edge_tracker.writers.text_formats import Results

CODEC_BY_SUFFIX = {".mp4": "mpeg4", ".mov": "mpeg4", ".mkv": "mpeg4", ".avi": "mjpeg"}
_PIXEL_FORMAT_BY_CODEC = {"mpeg4": "yuv420p", "mjpeg": "yuvj420p"}
# Fragments and clusters of at most a second keep a file playable if its writer is killed.
_MP4_OPTIONS = {"movflags": "empty_moov+default_base_moof", "frag_duration": "1000000"}
_MUXER_OPTIONS = {
    ".mp4": _MP4_OPTIONS,
    ".mov": _MP4_OPTIONS,
    ".mkv": {"cluster_time_limit": "1000"},
}
_QUANTIZER = "3"
_COLOR_BY_STATE = {
    State.TRACKING: (60, 220, 60),
    State.COASTING: (0, 190, 255),
    State.LOST: (60, 60, 240),
}
_MAX_PENDING_FRAMES = 3
MAX_SIDE = 8190  # of MPEG-4


def check_video_path(path: Path) -> None:
    if path.suffix.lower() not in CODEC_BY_SUFFIX:
        raise InputError(
            f"Unsupported video suffix in {path}. Use one of {', '.join(CODEC_BY_SUFFIX)}."
        )


def annotate_frame(color: np.ndarray, results: Results) -> np.ndarray:
    """Return an annotated copy. A group's labels are at their boxes, and omit lost targets."""
    image = color.copy() if color.shape[2:] == (3,) else cv2.cvtColor(color, cv2.COLOR_GRAY2BGR)
    scale = max(len(image) / 720, 0.6)
    if isinstance(results, Result):
        _draw_box(image, results, scale)
        _draw_label(image, f"{results.state} {results.confidence:.2f}", results, (0, 0), scale)
        return image
    for track_id, result in results.items():
        if result.state is not State.LOST:
            _draw_box(image, result, scale)
            corner = round(result.box.x), round(result.box.y + result.box.h)
            _draw_label(image, str(track_id), result, corner, 0.6 * scale)
    return image


def _get_thickness(scale: float) -> int:
    return max(round(2 * scale), 1)


def _draw_box(image: np.ndarray, result: Result, scale: float) -> None:
    if result.state is not State.LOST:
        x, y, w, h = map(round, result.box)
        color = _COLOR_BY_STATE[result.state]
        cv2.rectangle(image, (x, y), (x + w, y + h), color, _get_thickness(scale))


def _draw_label(
    image: np.ndarray, label: str, result: Result, corner: tuple[int, int], scale: float
) -> None:
    if result.distance is not None:
        label += f", {result.distance:.1f} m"
    (x, y), font, thickness = corner, cv2.FONT_HERSHEY_SIMPLEX, _get_thickness(scale)
    (width, height), baseline = cv2.getTextSize(label, font, 0.8 * scale, thickness)
    cv2.rectangle(image, corner, (x + width + 12, y + height + baseline + 10), (20, 20, 20), -1)
    color = _COLOR_BY_STATE[result.state]
    cv2.putText(
        image, label, (x + 6, y + height + 6), font, 0.8 * scale, color, thickness, cv2.LINE_AA
    )


class AnnotatedVideoWriter:
    """Annotates and encodes frames on a background thread, with a bounded queue."""

    def __init__(self, path: Path, fps: float) -> None:
        self._path, self._fps = path, fps
        self._stream: Any = None
        self._frame_count = 0
        self._executor = ThreadPoolExecutor(1, "edge-tracker-encode")
        self._futures: deque[Future[None]] = deque()

    def write_frame(self, color: np.ndarray, results: Results) -> None:
        self._futures.append(self._executor.submit(self._encode_frame, color, results))
        if len(self._futures) > _MAX_PENDING_FRAMES:
            self._futures.popleft().result()

    def close(self) -> None:
        """Like `write_frame`, it raises OSError if any frame could not be written."""
        self._executor.shutdown()
        try:
            while self._futures:
                self._futures.popleft().result()
            if self._stream:
                self._write_packets(None)
        finally:
            if self._stream:
                with name_write_errors(self._path):
                    self._stream.container.close()

    def _encode_frame(self, color: np.ndarray, results: Results) -> None:
        import av  # Imported lazily, since it is slow to import.

        image, (height, width) = annotate_frame(color, results), color.shape[:2]
        if height % 2 or width % 2:  # encoders crop odd dimensions
            image = cv2.copyMakeBorder(image, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        if self._stream is None:
            if max(image.shape) > MAX_SIDE:
                raise InputError(f"A video's sides are limited to {MAX_SIDE} pixels. Omit --video.")
            suffix = self._path.suffix.lower()
            options = {"flush_packets": "1", **_MUXER_OPTIONS.get(suffix, {})}
            container = av.open(str(self._path.absolute()), "w", options=options)
            codec, rate = (
                CODEC_BY_SUFFIX[suffix],
                Fraction(self._fps).limit_denominator(min(1001, int(65535 / self._fps))),
            )
            self._stream = container.add_stream(
                codec, rate, options={"qmin": _QUANTIZER, "qmax": _QUANTIZER}
            )
            encoder = self._stream.codec_context
            encoder.height, encoder.width = image.shape[:2]
            encoder.pix_fmt = _PIXEL_FORMAT_BY_CODEC[codec]
        frame = av.VideoFrame.from_numpy_buffer(image, "bgr24")
        frame.pts, self._frame_count = self._frame_count, self._frame_count + 1
        self._write_packets(frame)

    def _write_packets(self, frame: Any) -> None:
        """None flushes the encoder. A frame of another size is scaled to the first one's."""
        with name_write_errors(self._path):
            self._stream.container.mux(self._stream.encode(frame))
