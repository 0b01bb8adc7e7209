"""Outputs that are useful even if incomplete, and so are written under a visible name."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from edge_tracker.utils.files import check_regular_file, is_stream


class HangupInterrupt(KeyboardInterrupt):
    """SIGHUP. Unlike Ctrl-C, it is not a user's decision to end the output there."""


def _create_partial_file(path: Path) -> Path:
    names = (
        f"{path.stem}.partial{f'-{number}' if number > 1 else ''}{path.suffix}"
        for number in count(1)
    )
    while True:
        with suppress(FileExistsError):
            (partial_path := path.with_name(next(names))).touch(exist_ok=False)
            return partial_path


@contextmanager
def write_through_partial_file(path: Path) -> Iterator[Path]:
    """Yield NAME.partial.SUFFIX, which replaces `path` after success or Ctrl-C.

    After a failure it never replaces an earlier result. A pipe or a device is yielded itself.
    """
    if is_stream(path):
        yield path
        return
    path = path.resolve()
    check_regular_file(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path, is_complete = _create_partial_file(path), False
    try:
        yield partial_path
        is_complete = True
    except KeyboardInterrupt as interrupt:
        is_complete = not isinstance(interrupt, HangupInterrupt)
        raise
    finally:
        if not partial_path.stat().st_size:
            partial_path.unlink()
        elif is_complete or not path.exists():
            with partial_path.open("rb+") as file:
                os.fsync(file.fileno())
            partial_path.replace(path)
        else:
            warnings.warn(
                f"{path} is unchanged. The output so far is in {partial_path}.", stacklevel=2
            )
