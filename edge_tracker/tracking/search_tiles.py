"""The order in which re-detection covers a frame: outward from the last position."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import cycle, islice

from edge_tracker.geometry.box import Box

# One scale per scan of the frame. A wider crop covers more, and the target's size may change.
SEARCH_SCALES = (1.25, 1.25, 1.25, 2.0, 1.25, 0.75)
# Adjacent tiles overlap by this many target sizes, so that one of them has most of the target.
TILE_OVERLAP = 0.6
NEAR_TILE_COUNT = 16
# A scan of more tiles takes seconds, so the nearest tiles are interleaved with the rest of it.
LONG_SCAN_TILE_COUNT = 40


def _compute_tile_centers(origin: float, length: int, step: float) -> list[float]:
    """Evenly spaced along one axis, sorted by distance from `origin`."""
    count = math.ceil(length / step)
    centers = ((index + 0.5) * length / count for index in range(count))
    return sorted(centers, key=lambda center: abs(center - origin))


def generate_frame_scan(
    box: Box, frame_size: tuple[int, int], context_factor: float
) -> Iterator[Box]:
    """Cover the frame once, in growing rectangles. Lazy, since a tiny target has thousands."""
    (x, y), step = box.centre, box.reference_size * (context_factor - TILE_OVERLAP)
    columns = _compute_tile_centers(x, frame_size[0], step)
    rows = _compute_tile_centers(y, frame_size[1], step)
    for ring in range(max(len(columns), len(rows))):
        centers = [(column, row) for column in columns[ring : ring + 1] for row in rows[: ring + 1]]
        centers += [(column, row) for row in rows[ring : ring + 1] for column in columns[:ring]]
        for center in centers:
            yield Box.from_center(*center, box.w, box.h)


def generate_search_tiles(
    box: Box, frame_size: tuple[int, int], context_factor: float
) -> Iterator[Box]:
    """Yield boxes to search around, without end. A crop spans `context_factor` target sizes."""
    near_tiles = cycle(
        list(islice(generate_frame_scan(box, frame_size, context_factor), NEAR_TILE_COUNT))
    )
    for scale in cycle(SEARCH_SCALES):
        scaled_box = Box.from_center(*box.centre, box.w * scale, box.h * scale)
        for index, tile in enumerate(generate_frame_scan(scaled_box, frame_size, context_factor)):
            yield tile
            if index > LONG_SCAN_TILE_COUNT and index % 2:
                yield next(near_tiles)
