"""The text formats of the `track` command."""

from __future__ import annotations

import json
from typing import Mapping, Union

from edge_tracker.tracking.result import Result, State

TEXT_FORMATS = ("csv", "jsonl", "mot")
_BOX_COLUMNS = ("x", "y", "w", "h")
_COLUMNS = (
    *_BOX_COLUMNS,
    *"confidence state time distance azimuth elevation camera_x camera_y camera_z".split(),
)

# One target's result, or a group's by track ID.
Results = Union[Result, Mapping[int, Result]]


def format_header(text_format: str, results: Results) -> str:
    id_columns = [] if isinstance(results, Result) else ["id"]
    return ",".join(["frame", *id_columns, *_COLUMNS]) + "\n" if text_format == "csv" else ""


def format_lines(
    text_format: str, frame_index: int, elapsed_seconds: float, results: Results
) -> str:
    """Return one frame's lines, with their terminators."""
    lines = []
    for track_id, result in [(None, results)] if isinstance(results, Result) else results.items():
        if text_format == "mot":
            lines += _format_mot_rows(frame_index, track_id or 1, result)
            continue
        record = {"frame": frame_index, **({"id": track_id} if track_id else {})}
        fields = {**record, **_create_fields(elapsed_seconds, result)}
        if text_format == "jsonl":
            lines.append(json.dumps({**fields, "timestamp": result.timestamp}))
        else:
            lines.append(",".join(_format_csv_field(*field) for field in fields.items()))
    return "".join(f"{line}\n" for line in lines)


def _count_decimals(column: str) -> int:
    return 2 if column in _BOX_COLUMNS else 4


def _create_fields(elapsed_seconds: float, result: Result) -> dict[str, object]:
    """A value that was not measured is None."""
    values = (
        *result.box,
        result.confidence,
        str(result.state),
        elapsed_seconds,
        result.distance,
        *(result.bearing or [None] * 2),
        *(result.position or [None] * 3),
    )
    return {
        column: value
        if value is None or isinstance(value, str)
        else round(float(value), _count_decimals(column))
        for column, value in zip(_COLUMNS, values)
    }


def _format_csv_field(column: str, value: object) -> str:
    if isinstance(value, float):
        return f"{value:.{_count_decimals(column)}f}"
    return "" if value is None else str(value)


def _format_mot_rows(frame_index: int, track_id: int, result: Result) -> list[str]:
    """MOTChallenge counts frames and pixels from 1, and has no row for an absent target."""
    box = ",".join(f"{value:.2f}" for value in result.box.translate(1, 1))
    row = f"{frame_index + 1},{track_id},{box},{result.confidence:.4f},-1,-1,-1"
    return [row] if result.state is State.TRACKING else []
