"""Interactive selection of the initial box."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import cv2
import numpy as np

from edge_tracker.errors import InputError

BOX_OPTION_HINT = "Pass --box X,Y,W,H."


@contextmanager
def _redirect_stdout_to_stderr() -> Iterator[None]:
    """OpenCV prints instructions to standard output, which may be the CSV stream."""
    stdout_descriptor = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)
        os.dup2(stdout_descriptor, 1)
        os.close(stdout_descriptor)


def select_box(color: np.ndarray) -> Iterable[float]:
    """Return (x, y, w, h). Raises `InputError` if no window opens or the user cancels."""
    # Without a display, OpenCV's window code aborts the process.
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        raise InputError(f"The source has no annotation, and DISPLAY is not set. {BOX_OPTION_HINT}")
    title = "Drag a box around the target, then press Enter"
    try:
        cv2.namedWindow(title, cv2.WINDOW_NORMAL | cv2.WINDOW_KEEPRATIO)
        cv2.resizeWindow(title, 1280, 1280 * color.shape[0] // color.shape[1])
        with _redirect_stdout_to_stderr():
            box = cv2.selectROI(title, color, showCrosshair=False)
        cv2.destroyWindow(title)
    except cv2.error as error:
        raise InputError(f"This OpenCV build cannot open a window. {BOX_OPTION_HINT}") from error
    if not any(box):
        raise InputError(f"No box was selected. {BOX_OPTION_HINT}")
    return box
