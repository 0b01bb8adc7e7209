"""Detects crops without content: a covered lens, clipped exposure or a blank video signal."""

from __future__ import annotations

import cv2
import numpy as np

# Averaging over the cells of this grid removes sensor noise.
_GRID_SIZE = (16, 16)
# Sparse pixels that differ by this many gray levels cannot be noise, which skips the averaging.
_SPARSE_STRIDE, _SPARSE_CONTRAST = 40, 32


def has_contrast(crop: np.ndarray, min_contrast: int) -> bool:
    """Whether two cells of the H×W×3 `crop` differ by `min_contrast` gray levels in any channel."""
    levels = crop[::_SPARSE_STRIDE, ::_SPARSE_STRIDE, 1].tobytes()
    if max(levels) - min(levels) >= _SPARSE_CONTRAST:
        return True
    cells = cv2.resize(crop, _GRID_SIZE, interpolation=cv2.INTER_AREA)
    return bool(np.ptp(cells, axis=(0, 1)).max() >= min_contrast)
