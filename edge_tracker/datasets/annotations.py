"""Parsers for text files with one box per frame: ground truth and tracker results."""

from __future__ import annotations

import csv
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import List, Tuple

import numpy as np

from edge_tracker.datasets.vot_masks import compute_mask_box
from edge_tracker.errors import DataError
from edge_tracker.tracking.result import State

MAX_FILE_BYTES = 64 << 20
_MISSING_VALUE_TOKENS = {"", "na", "n/a", "#n/a", "null", "none"}
_SPREADSHEET_ERROR = re.compile(r"(?i:#n/a)|#[A-Z/0]+[!?]")  # such as #REF! or #DIV/0!
_MASK_PREFIX = re.compile(r"m-?\d+")
_STATES = [state.value for state in State]
_SIZE_HEADERS = [("x", "y", "w", "h"), ("x", "y", "width", "height"),
                 ("left", "top", "width", "height")]  # fmt: skip
_CORNER_HEADERS = [("x1", "y1", "x2", "y2"), ("xmin", "ymin", "xmax", "ymax"),
                   ("left", "top", "right", "bottom")]  # fmt: skip
_HEADER_HINT = "Add a first line that names the columns, such as x,y,w,h or x1,y1,x2,y2."

Row = Tuple[int, List[str]]  # the 1-based line number, and the line's fields


@dataclass(frozen=True)
class BoxFile:
    """x, y, w, h rows, NaN where there is no box, and the optional columns of a result file."""

    boxes: np.ndarray
    confidences: np.ndarray | None = None
    states: list[str] | None = None

    def drop_trailing_empty_rows(self, frame_count: int | None) -> BoxFile:
        """Drop the rows after `frame_count` if all are empty, as spreadsheets write them."""
        if frame_count is None or np.isfinite(self.boxes[frame_count:]).any():
            return self
        return self.truncate_rows(frame_count)

    def truncate_rows(self, frame_count: int) -> BoxFile:
        confidences = None if self.confidences is None else self.confidences[:frame_count]
        return BoxFile(
            self.boxes[:frame_count], confidences, self.states and self.states[:frame_count]
        )


def read_box_file(path: Path, *, trust_columns: bool = False) -> BoxFile:
    """Parse a box file in any dialect of docs/data.md. Raises DataError if it is invalid.

    `trust_columns` skips the check for corner coordinates, for layouts known to use x, y, w, h.
    Those benchmarks also mark an absent target with any box of a negative size.
    """
    rows = _read_rows(path)
    if has_masks := any(_MASK_PREFIX.fullmatch(fields[0]) for _, fields in rows):
        rows = [(line, _convert_mask(path, line, fields)) for line, fields in rows]
    column_names = [field.lower() for field in rows[0][1]] if rows else []
    has_header = any(
        name not in _MISSING_VALUE_TOKENS and not _is_number(name) for name in column_names
    )
    if len(rows) <= has_header:
        raise DataError(f"{path} has no boxes. Expected one x,y,w,h line per frame.")
    if has_header:
        return _read_named_columns(path, column_names, rows[1:])
    boxes = _read_unnamed_columns(path, rows, trust_columns or has_masks)
    if trust_columns:
        boxes[(boxes[:, 2:] < 0).any(axis=1)] = np.nan
    return BoxFile(_validate_boxes(path, rows, boxes))


def read_text(path: Path) -> str:
    """Read UTF-8 text of at most MAX_FILE_BYTES. Raises DataError otherwise."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise DataError(f"{path} exceeds {MAX_FILE_BYTES >> 20} MiB. Split the sequence.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error


def read_frame_values(path: Path) -> np.ndarray:
    """Read one number per frame, separated by commas or newlines. An empty field is NaN."""
    fields = re.split(r"[,\n]", read_text(path).rstrip())
    return np.array(
        [_parse_number(path, line, field.strip()) for line, field in enumerate(fields, 1)]
    )


def read_number_rows(path: Path) -> list[tuple[int, list[float]]]:
    """Return each row's line number and values. A header is skipped, and an empty field is NaN."""
    rows = _read_rows(path)
    has_header = bool(rows) and not any(map(_is_number, rows[0][1]))
    return [
        (line, [_parse_number(path, line, field) for field in fields])
        for line, fields in rows[has_header:]
    ]


def _read_rows(path: Path) -> list[Row]:
    rows: list[Row] = []
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        line = line.strip(" \xa0")
        is_comment = line.startswith("#") and not _SPREADSHEET_ERROR.match(line)
        if is_comment:  # numpy writes its header as a comment
            line = line.lstrip("# ")
        if not line or re.fullmatch("sep=.", line):  # Excel's hint
            continue
        delimiter = next((candidate for candidate in ";\t," if candidate in line), " ")
        try:
            fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        except csv.Error as error:
            raise DataError(f"{path}, line {line_number}: {error}. Expected x,y,w,h.") from error
        if delimiter == ";":  # the separator of spreadsheets that write decimal commas
            fields = [field.replace(",", ".") for field in fields]
        fields = [field.strip() for field in fields]
        if not is_comment or (not rows and _find_box_columns([name.lower() for name in fields])):
            rows.append((line_number, fields))
    return rows


def _convert_mask(path: Path, line: int, fields: list[str]) -> list[str]:
    if not _MASK_PREFIX.fullmatch(fields[0]):
        return fields
    numbers = [fields[0][1:], *filter(None, fields[1:])]
    is_integer = all(re.fullmatch(r"-?\d{1,12}", number) for number in numbers)
    box = compute_mask_box(list(map(int, numbers))) if is_integer else None
    if box is None:
        raise DataError(f"{path}, line {line}: not a VOT mask. Expected mX,Y,W,H and run lengths.")
    return list(map(str, box))


def _is_number(field: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(nan|[\d.,\s]+(e[-+]?\d+)?)", field))


def _parse_number(path: Path, line: int, field: str) -> float:
    if field.lower() in _MISSING_VALUE_TOKENS:
        return math.nan
    try:
        value = float(field)
    except ValueError:
        value = math.inf
    if math.isinf(value):
        raise DataError(
            f"{path}, line {line}: {field[:40]!r} is not a number. "
            "Use a decimal point, a single delimiter, and nan where the target is absent."
        )
    return value


def _find_box_columns(column_names: list[str]) -> tuple[str, ...]:
    return next(
        (header for header in _SIZE_HEADERS + _CORNER_HEADERS if set(header) <= set(column_names)),
        (),
    )


def _read_named_columns(path: Path, column_names: list[str], rows: list[Row]) -> BoxFile:
    header = _find_box_columns(column_names)
    if not header or any(column_names.count(name) > 1 for name in header):
        raise DataError(
            f"{path} starts with {','.join(column_names)[:60]!r}, which is neither a box nor a "
            "header that names x,y,w,h or x1,y1,x2,y2 once. Remove or correct that line."
        )
    for line, fields in rows:
        if len(fields) < len(column_names) - column_names.count("") or any(
            fields[len(column_names) :]
        ):
            raise DataError(
                f"{path}, line {line}: {len(fields)} values for {len(column_names)} columns. "
                "Give every line the same columns."
            )

    def parse_column(name: str) -> np.ndarray:
        index = column_names.index(name)
        return np.array([_parse_number(path, line, fields[index]) for line, fields in rows])

    if "frame" in column_names:
        frame_numbers = parse_column("frame")
        gaps = np.flatnonzero(np.diff(frame_numbers[~np.isnan(frame_numbers)]) != 1)
        if gaps.size:
            raise DataError(
                f"{path}, line {rows[gaps[0] + 1][0]}: frame numbers skip or repeat. "
                "Write one line per frame, in order, with nan where the target is absent."
            )
    boxes = np.stack([parse_column(name) for name in header], axis=1)
    if header in _CORNER_HEADERS:
        boxes[:, 2:] -= boxes[:, :2]
    states = None
    if "state" in column_names:
        states = [fields[column_names.index("state")].lower() for _, fields in rows]
        for (line, _), state, box in zip(rows, states, boxes):
            if state not in _STATES and (state or np.isfinite(box).any()):
                raise DataError(
                    f"{path}, line {line}: the state is {state!a}. Use {', '.join(_STATES)}."
                )
    confidences = parse_column("confidence") if "confidence" in column_names else None
    return BoxFile(_validate_boxes(path, rows, boxes), confidences, states)


def _read_unnamed_columns(path: Path, rows: list[Row], trust_columns: bool) -> np.ndarray:
    parsed_rows = []
    for line, fields in rows:
        values = [_parse_number(path, line, field) for field in fields]
        while values and math.isnan(values[-1]):
            values.pop()
        # For an absent target, VOT writes a single 0, 1 or 2, and numbered files only the number.
        is_absent = values in ([0], [1], [2]) or (len(values) == 1 and len(fields) > 4)
        parsed_rows.append([] if is_absent else values)
    column_count = next((len(values) for values in parsed_rows if values), 4)
    table = np.full((len(rows), column_count), np.nan)
    for index, values in enumerate(parsed_rows):
        if len(values) not in (0, column_count) or column_count not in (4, 5, 8):
            raise DataError(
                f"{path}, line {rows[index][0]}: found {len(values)} values. Every line needs "
                f"x,y,w,h, or every line a polygon's eight coordinates. {_HEADER_HINT}"
            )
        table[index, : len(values)] = values
    if column_count == 8:
        return _compute_polygon_bounds(path, table.reshape(-1, 4, 2))
    if column_count == 5:
        table = _drop_frame_column(path, table)
    if not trust_columns and _has_corner_columns(table):
        raise DataError(
            f"{path} is ambiguous: its last two columns correlate with the first two, which "
            f"suggests corners (x1,y1,x2,y2) instead of sizes (x,y,w,h). {_HEADER_HINT}"
        )
    return table


def _compute_polygon_bounds(path: Path, corners: np.ndarray) -> np.ndarray:
    # x,y,w,h with decimal commas also has eight values, but they do not form a rectangle.
    start, size = corners.min(axis=1), np.ptp(corners, axis=1)
    skew = np.abs(corners[:, 0] + corners[:, 2] - corners[:, 1] - corners[:, 3]).max(axis=1)
    if np.sum(skew > 0.25 * size.max(axis=1)) > np.isfinite(skew).sum() / 2:
        raise DataError(
            f"{path} has eight values per line that are not a rectangle's corners. "
            "If they are x,y,w,h with decimal commas, write decimal points."
        )
    return np.concatenate([start, size], axis=1)


def _drop_frame_column(path: Path, table: np.ndarray) -> np.ndarray:
    visible_indices = np.flatnonzero(np.isfinite(table).all(axis=1))
    frame_columns = [
        column
        for column in (0, 4)
        if any(
            np.array_equal(table[visible_indices, column], visible_indices + first_number)
            for first_number in (0, 1)
        )
    ]
    if len(frame_columns) != 1:
        raise DataError(f"{path} has five columns and no clear frame number. {_HEADER_HINT}")
    return np.delete(table, frame_columns[0], axis=1)


def _has_corner_columns(table: np.ndarray) -> bool:
    rows = table[np.isfinite(table).all(axis=1) & table.any(axis=1)]
    if len(rows) < 2 or not (rows[:, 2:] > rows[:, :2]).all():
        return False
    deltas = np.diff(rows, axis=0)
    return bool(np.abs(deltas[:, 2:] - deltas[:, :2]).sum() < np.abs(deltas[:, 2:]).sum())


def _validate_boxes(path: Path, rows: list[Row], boxes: np.ndarray) -> np.ndarray:
    missing = np.isnan(boxes)
    absent = missing.all(axis=1) | (boxes == -1).all(axis=1) | (boxes[:, 2:] == 0).any(axis=1)
    invalid_indices = np.flatnonzero(
        ~absent & (missing.any(axis=1) | (boxes[:, 2:] < 0).any(axis=1))
    )
    if invalid_indices.size:
        raise DataError(
            f"{path}, line {rows[invalid_indices[0]][0]}: the box has a missing value or a "
            "negative size. Give all four values, or nan for all four."
        )
    boxes[absent] = np.nan
    return boxes
