"""Atomic writes, file locks, output path validation and the cache directory."""

from __future__ import annotations

import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from edge_tracker.errors import InputError


def get_cache_directory() -> Path:
    """Return the directory for exported bundles, engines and validation records."""
    if directory := os.environ.get("EDGE_TRACKER_CACHE"):
        return Path(directory)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edge-tracker"


def _generate_temporary_path(path: Path) -> Path:
    # The suffix is kept because OpenCV and matplotlib select the file format from it.
    return path.with_name(f".{path.stem}.{uuid.uuid4().hex[:8]}{path.suffix}")


def is_stream(path: Path) -> bool:
    """Whether `path` is a pipe, a device or an open descriptor, which must not be replaced."""
    is_descriptor = re.fullmatch(r"/dev/std(out|err)|/(dev|proc/\w+)/fd/\d+", str(path))
    return bool(is_descriptor) or path.is_fifo() or path.is_char_device()


def check_regular_file(path: Path) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Specify an output file.")


@contextmanager
def name_write_errors(path: Path) -> Iterator[None]:
    """An error such as a full disk does not name its file."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise


@contextmanager
def replace_file_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` only if the block succeeds."""
    path = path.resolve()
    check_regular_file(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = _generate_temporary_path(path)
    try:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())  # The content must survive a power loss.
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_file_atomically(path: Path, content: bytes | str) -> None:
    destination = nullcontext(path) if is_stream(path) else replace_file_atomically(path)
    with name_write_errors(path), destination as output_path, output_path.open("ab") as file:
        file.write(content.encode() if isinstance(content, str) else content)


@contextmanager
def replace_directory_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary directory that replaces `path` only if the block succeeds."""
    path = path.resolve()
    temporary_path, backup_path = _generate_temporary_path(path), _generate_temporary_path(path)
    temporary_path.mkdir(parents=True)
    try:
        yield temporary_path
        if path.exists():
            path.rename(backup_path)
        temporary_path.rename(path)
        shutil.rmtree(backup_path, ignore_errors=True)
    finally:
        shutil.rmtree(temporary_path, ignore_errors=True)


@contextmanager
def lock_path(path: Path) -> Iterator[None]:
    """Acquire an interprocess lock on `path`, so that only one process builds it."""
    from filelock import FileLock  # Imported lazily, because it imports asyncio.

    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):
        yield


def check_output_paths(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Raise `InputError` if an output is also an input, or two outputs are the same file."""
    output_paths = [output for output in outputs if output is not None]
    if len({output.resolve() for output in output_paths}) < len(output_paths):
        raise InputError("Two output paths refer to the same file. Specify distinct paths.")
    existing_outputs = [output for output in output_paths if output.exists()]
    for input_path in inputs if existing_outputs else ():
        for output in existing_outputs:
            if input_path.exists() and output.samefile(input_path):
                raise InputError(f"{output} is an input. Specify another output path.")
