"""Finds the initial target: in the options, in a sequence's annotations, or from the user."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Callable

import click
import numpy as np

from edge_tracker.cli.box_selection import BOX_OPTION_HINT, select_box
from edge_tracker.cli.common import Command, NumberTuple
from edge_tracker.datasets.discovery import list_annotation_files, load_sequences
from edge_tracker.errors import InputError
from edge_tracker.sources import Frame, Source
from edge_tracker.sources.recorded import COLOR_DIRECTORY_NAMES


def create_selection_options(*, multiple: bool = False) -> Callable[[Command], Command]:
    """Add --box and --point. With `multiple`, their parameters are `boxes` and `points`."""
    suffix = " Repeat it for several targets." if multiple else ""
    box_option = click.option(
        "--box",
        "boxes" if multiple else "box",
        type=NumberTuple("X,Y,W,H"),
        multiple=multiple,
        help="The initial box in pixels. Defaults to the sequence's first annotation, "
        f"or else to interactive selection.{suffix}",
    )
    point_option = click.option(
        "--point",
        "points" if multiple else "point",
        type=NumberTuple("X,Y"),
        multiple=multiple,
        help=f"A pixel of the target, whose box is estimated.{suffix}",
    )
    return lambda command: box_option(point_option(command))


def list_input_files(source: Source, source_name: str) -> list[Path]:
    if source.is_live:
        return []
    return [
        *source.list_files(),
        *list_annotation_files(_get_sequence_directory(Path(source_name))),
    ]


def select_target(
    source: Source,
    source_name: str,
    first_frame: Frame,
    box: Iterable[float] | None,
    point: Iterable[float] | None,
) -> dict[str, Any]:
    """Return the `box` or the `point` argument of `Tracker.init`."""
    if box and point:
        raise click.UsageError("Pass --box or --point, not both.")
    if point:
        return {"point": point}
    if not (box or source.is_live):
        box = _load_initial_box(_get_sequence_directory(Path(source_name)))
    return {"box": box or select_box(first_frame.color)}


def _get_sequence_directory(source_path: Path) -> Path:
    """`source_path` may also be the color.mp4 or the image directory inside a sequence."""
    return source_path.parent if source_path.stem in COLOR_DIRECTORY_NAMES else source_path


def _load_initial_box(directory: Path) -> Iterable[float] | None:
    """Return the first frame's annotated box, or None if `directory` has no annotations."""
    sequences = load_sequences(directory)
    if len(sequences) > 1:
        raise InputError(
            f"{directory} has annotations for {len(sequences)} targets. {BOX_OPTION_HINT}"
        )
    if not sequences:
        return None
    (sequence,) = sequences
    if sequence.is_excerpt or np.isnan(sequence.boxes[0]).any():
        raise InputError(
            f"{sequence.annotation_path} has no box for the first frame. {BOX_OPTION_HINT}"
        )
    return tuple(sequence.boxes[0])
