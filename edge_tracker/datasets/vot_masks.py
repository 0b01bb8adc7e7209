"""VOT's run-length masks: m<x>,<y>,<w>,<h>, and then alternating runs of zeros and ones."""

from __future__ import annotations

from itertools import accumulate


def compute_mask_box(values: list[int]) -> list[int] | None:
    """Return the bounding x, y, w and h, all 0 for an empty mask, or None if it is invalid."""
    if len(values) < 4 or min(values[2:]) < 0 or sum(values[4:]) > values[2] * values[3]:
        return None
    x, y, width, _, *runs = values
    ends = list(accumulate(runs))
    spans = [
        (divmod(start, width), divmod(end - 1, width))
        for start, end in zip(ends[::2], ends[1::2])
        if end > start
    ]
    if not spans:
        return [0] * 4
    # A run that continues on the next row touches both sides.
    left = min(first[1] if first[0] == last[0] else 0 for first, last in spans)
    right = max(last[1] if first[0] == last[0] else width - 1 for first, last in spans)
    top, bottom = spans[0][0][0], spans[-1][1][0]
    return [x + left, y + top, right - left + 1, bottom - top + 1]
