"""Streams frames to operators. A separate process encodes and serves them."""

from __future__ import annotations

import re
import subprocess
import sys
import threading
from contextlib import suppress
from importlib.util import find_spec
from typing import Callable

import cv2
import numpy as np

from edge_tracker.errors import InputError, LinkError
from edge_tracker.links import rtsp_server
from edge_tracker.sources.base import Frame
from edge_tracker.sources.live import LatestFrameBuffer

BITRATE = 2_500_000
MAX_WIDTH = 1280
# From `write_frame` to a decoded frame on loopback, as benchmarks/payload.py measures it.
STREAM_LATENCY_SECONDS = 0.05
DEFAULT_PORT = 8554
# Linux distributions install GStreamer's bindings only for this interpreter.
SYSTEM_PYTHON = "/usr/bin/python3"
RESTART_INTERVAL_SECONDS = 1.0


def parse_stream_url(url: str) -> tuple[str, int, str]:
    """Return the host, the port and the path."""
    match = re.fullmatch(r"rtsp://([\w.-]+)(?::(\d{1,5}))?(/[\w./-]*)?", url)
    if not match or not 0 < int(match[2] or DEFAULT_PORT) < 1 << 16:
        raise InputError(
            "stream must be rtsp://HOST:PORT/PATH without a password, "
            "where HOST is an IPv4 address or a name of this computer."
        )
    return match[1], int(match[2] or DEFAULT_PORT), (match[3] or "").rstrip("/") or "/"


def compute_stream_size(frame_size: tuple[int, int]) -> tuple[int, int]:
    """At a multiple of 8 pixels, GStreamer's I420 rows have no padding."""
    scale = min(MAX_WIDTH / max(frame_size[0], 1), 1)
    return max(round(frame_size[0] * scale / 8), 2) * 8, max(
        round(frame_size[1] * scale / 2), 8
    ) * 2


def _convert_to_i420(color: np.ndarray) -> np.ndarray:
    size = compute_stream_size((color.shape[1], color.shape[0]))
    if size != color.shape[1::-1]:
        color = cv2.resize(color, size)
    if color.shape[2:] != (3,):
        color = cv2.cvtColor(color, cv2.COLOR_GRAY2BGR)
    return cv2.cvtColor(color, cv2.COLOR_BGR2YUV_I420)


class RtspOutput:
    """`write_frame` never blocks. If the server exits, it is restarted and `report` is told.

    Raises:
        InputError: `url` is invalid.
        LinkError: GStreamer is missing, or the address cannot be bound.
    """

    def __init__(self, url: str, report: Callable[[str], None]) -> None:
        host, port, path = parse_stream_url(url)
        self.url, self._report = f"rtsp://{host}:{port}{path}", report
        python = sys.executable if find_spec("gi") else SYSTEM_PYTHON
        self._command = [python, "-I", rtsp_server.__file__, host, str(port), path, str(BITRATE)]
        self._process = self._start_server()
        self._buffer = LatestFrameBuffer()
        self.dropped_frame_count = 0
        self._thread = threading.Thread(
            target=self._run_sender, name="edge-tracker-stream", daemon=True
        )
        self._thread.start()

    def write_frame(self, frame: Frame) -> None:
        """The frame's arrays must not change afterwards."""
        self.dropped_frame_count += self._buffer.put_frame(frame)

    def close(self) -> None:
        self._buffer.closed.set()
        self._process.kill()
        self._thread.join()
        _stop_process(self._process)

    def _start_server(self) -> subprocess.Popen[bytes]:
        try:
            # In its own session the server ignores Ctrl-C, and exits when its input closes.
            process = subprocess.Popen(
                self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
            )
        except OSError as error:
            raise LinkError(f"Cannot serve {self.url}: {error}. Install python3-gi.") from error
        assert process.stdout
        status = process.stdout.readline().decode(errors="replace").strip()
        if status != "ready":
            _stop_process(process)
            raise LinkError(f"Cannot serve {self.url}: {status or 'the server exited'}.")
        return process

    def _run_sender(self) -> None:
        while not self._buffer.closed.is_set():
            if frame := self._buffer.get_frame(0.1):
                pixels, stream = _convert_to_i420(frame.color), self._process.stdin
                assert stream
                try:
                    stream.write(rtsp_server.HEADER.pack(pixels.shape[1], len(pixels) * 2 // 3))
                    stream.write(pixels.data)
                    stream.flush()
                except OSError:
                    self._restart_server()

    def _restart_server(self) -> None:
        _stop_process(self._process)
        if not self._buffer.closed.is_set():
            self._report("Video server exited; restarting it")
        while not self._buffer.closed.wait(RESTART_INTERVAL_SECONDS):
            with suppress(LinkError):
                self._process = self._start_server()
                return


def _stop_process(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:
        process.kill()
