"""The frame type and the base class of all sources."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Generator, NamedTuple

import numpy as np

from edge_tracker.geometry.camera import Intrinsics
from edge_tracker.geometry.depth_alignment import UnalignedDepth

DEFAULT_FPS = 30.0


class Frame(NamedTuple):
    """A BGR image, its capture time in seconds, and its depth if the source provides it."""

    color: np.ndarray
    timestamp: float
    depth: np.ndarray | UnalignedDepth | None = None


FrameGenerator = Generator[Frame, None, None]


class Source(ABC):
    """An iterable of frames. Each iterator opens the device or file, and closes it when done.

    Attributes:
        fps: Nominal frame rate.
        frame_count: Number of frames, or None if unknown. A video container may overstate it.
        intrinsics: The color camera's intrinsics, if the source provides them.
        is_live: Whether frames arrive in real time, regardless of the consumer's rate.
    """

    fps: float = DEFAULT_FPS
    frame_count: int | None = None
    intrinsics: Intrinsics | None = None
    is_live = False

    @abstractmethod
    def __iter__(self) -> FrameGenerator: ...

    def list_files(self) -> list[Path]:
        """The input files, which no output path may overwrite."""
        return []
