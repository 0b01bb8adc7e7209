"""Lists a data set's files."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path


def walk_files(root: Path, *suffixes: str) -> Iterator[Path]:
    """Yield the files with one of `suffixes` in a fixed order, except hidden ones."""
    visited = set()
    for directory, subdirectories, names in os.walk(root, followlinks=True):
        real_directory = os.path.realpath(directory)
        if real_directory in visited:  # a link to a parent
            subdirectories.clear()
            continue
        visited.add(real_directory)
        subdirectories[:] = sorted(
            name for name in subdirectories if not name.startswith((".", "__MACOSX"))
        )
        for name in sorted(names):
            if name.lower().endswith(suffixes) and not name.startswith("."):
                yield Path(directory, name)
