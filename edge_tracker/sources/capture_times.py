"""Reads capture times from image file names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import datetime, timezone
from pathlib import Path

import numpy as np

_DATE_TIME = re.compile(
    r"\D*((?:19|20)\d\d)\D?([01]\d)\D?([0-3]\d)\D?([0-2]\d)\D?([0-5]\d)\D?([0-5]\d)\D?(\d{3,9})?\D*"
)
# Unix time in seconds, with a fraction that may follow directly: 13, 16 or 19 digits in all.
_UNIX_TIME = re.compile(r"\D*([12]\d{9})(?:[._](\d+)|((?:\d{3}){1,3}))?\D*")
# A longer median interval suggests a counter or a time lapse, and not a video.
MAX_INTERVAL_SECONDS, MIN_INTERVAL_SECONDS = 10.0, 1e-4


def _parse_capture_time(stem: str) -> float | None:
    if match := _DATE_TIME.fullmatch(stem):
        try:
            year, month, day, hour, minute, second = map(int, match.groups()[:6])
            moment = datetime(year, month, day, hour, minute, second, tzinfo=timezone.utc)
            return moment.timestamp() + float(f"0.{match[7] or 0}")
        except ValueError:
            pass
    if match := _UNIX_TIME.fullmatch(stem):
        return float(f"{match[1]}.{match[2] or match[3] or 0}")
    return float(stem) if re.fullmatch(r"\d+\.\d+", stem) else None


def read_capture_times(paths: Sequence[Path]) -> list[float] | None:
    """Seconds since the first image, or None unless every name is an increasing time."""
    times = []
    for path in paths:
        if (time := _parse_capture_time(path.stem)) is None:
            return None
        times.append(time)
    intervals = np.diff(times)
    if not intervals.size or intervals.min() <= 0:
        return None
    is_video = MIN_INTERVAL_SECONDS < np.median(intervals) <= MAX_INTERVAL_SECONDS
    return [time - times[0] for time in times] if is_video else None
