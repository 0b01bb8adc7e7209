"""Resolves a pretrained model's name or a directory to a bundle."""

from __future__ import annotations

import importlib
from dataclasses import replace
from pathlib import Path

from edge_tracker import pretrained
from edge_tracker.bundle.storage import MANIFEST_NAME, Bundle, compute_file_hash, read_bundle
from edge_tracker.errors import ModelError
from edge_tracker.utils.extras import require_extra
from edge_tracker.utils.files import get_cache_directory, lock_path
from edge_tracker.version import __version__


def open_bundle(model: str | Path | Bundle) -> Bundle:
    """Open a pretrained model by name, or a bundle by its directory or manifest path.

    A pretrained model that has only a checkpoint is exported into the cache on first use.

    Raises:
        ModelError: the bundle is missing, corrupt or of a newer format.
        MissingExtraError: an export is required, and the `export` extra is not installed.
    """
    if isinstance(model, Bundle):
        return model
    if pretrained.is_pretrained_name(model):
        return replace(_open_pretrained_bundle(str(model)), pretrained_name=str(model))
    if not isinstance(model, (str, Path)):
        raise ModelError(f"model must be a name or a path, not {type(model).__name__}.")
    directory = Path(model).expanduser()
    if directory.is_file() and directory.name == MANIFEST_NAME:
        directory = directory.parent
    if directory.is_file():
        raise ModelError(
            f"{model} is a file, not a bundle. If it is a checkpoint, run "
            f"`edge-tracker export {model} --out BUNDLE` first."
        )
    if not directory.is_dir():
        raise ModelError(
            f"No model {str(model)!r}. "
            f"Pass a bundle directory, or one of {', '.join(pretrained.MODEL_NAMES)}."
        )
    return read_bundle(directory)


def _open_pretrained_bundle(name: str) -> Bundle:
    if (pretrained.DIRECTORY / name).is_dir():
        return read_bundle(pretrained.DIRECTORY / name)
    checkpoint_hash = compute_file_hash(pretrained.get_checkpoint_path(name))[:12]
    directory = get_cache_directory() / "bundles" / f"{name}-{__version__}-{checkpoint_hash}"
    if not directory.is_dir():
        alternative_hint = (
            f", or run `edge-tracker export {name} --out BUNDLE` on a workstation "
            "and copy the bundle here"
        )
        with require_extra(
            "export", f"The first use of {name} exports it, which", alternative_hint
        ):
            # Imported dynamically, because on-device modules must not depend on PyTorch.
            exporter = importlib.import_module("edge_tracker.export.exporter")
        with lock_path(directory):
            if not directory.is_dir():
                exporter.export_bundle(name, directory)
    return read_bundle(directory)
