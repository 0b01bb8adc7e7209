"""A memory-bounded cache of decoded training images."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from edge_tracker.sources.images import read_color, read_depth
from edge_tracker.training.dataset import ImageReference


class ImageCache:
    """Caches color images up to `capacity_bytes`. Sampling is uniform, so it never evicts."""

    def __init__(self, capacity_bytes: int) -> None:
        self._free_bytes = capacity_bytes
        self._color_images: dict[Path | bytes, np.ndarray] = {}
        self.load_depth = lru_cache(maxsize=256)(read_depth)

    def __reduce__(self) -> tuple[type[ImageCache], tuple[int]]:
        """Pickle as an empty cache, for spawned workers."""
        return ImageCache, (self._free_bytes,)

    def load_color(self, reference: ImageReference) -> np.ndarray:
        source = reference.color
        image = self._color_images.get(source)
        if image is None:
            if isinstance(source, bytes):
                image = np.asarray(cv2.imdecode(np.frombuffer(source, np.uint8), cv2.IMREAD_COLOR))
            else:
                image = read_color(source)
            if image.nbytes <= self._free_bytes:
                self._color_images[source] = image
                self._free_bytes -= image.nbytes
        return image
