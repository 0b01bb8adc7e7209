"""Reads and writes bundle directories, with integrity checks."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from edge_tracker.bundle.manifest import FORMAT_VERSION, GRAPHS, PRECISIONS, Manifest
from edge_tracker.bundle.migrations import MANIFEST_MIGRATIONS, apply_migrations
from edge_tracker.errors import BackendError, InputError, ModelError
from edge_tracker.pretrained import VERIFIER_PATH
from edge_tracker.utils.config_parsing import parse_config
from edge_tracker.utils.files import replace_directory_atomically

MANIFEST_NAME = "manifest.json"
REFERENCE_NAME = "reference.npz"
_MAX_MANIFEST_BYTES = 8 << 20
_OS_METADATA = re.compile(r"\.DS_Store|\._.*|Thumbs\.db|desktop\.ini|\.directory")
_CORRUPT_BUNDLE_HINT = "Copy or export the bundle again."


def get_graph_file_name(graph: str, precision: str, backend: str = "") -> str:
    """INT8 has a pair of graphs for each backend; the other precisions have one pair."""
    variant = f"int8-{backend}" if precision == "int8" else precision
    return f"{graph}.{variant}.onnx"


@dataclass(frozen=True)
class Bundle:
    directory: Path
    manifest: Manifest
    pretrained_name: str = ""

    @property
    def label(self) -> str:
        """The pretrained name or the directory, as a command-line argument for this bundle."""
        return self.pretrained_name or str(self.directory)

    def list_precisions(self, backend: str) -> list[str]:
        return [
            precision
            for precision in PRECISIONS
            if all(
                get_graph_file_name(graph, precision, backend) in self.manifest.files
                for graph in GRAPHS
            )
        ]

    def get_graph_path(self, graph: str, precision: str, backend: str = "") -> Path:
        """Raises BackendError if the bundle has no graphs of `precision` for `backend`."""
        if precision not in self.list_precisions(backend):
            raise BackendError(
                f"{self.directory} has no {precision} graphs. On a workstation, run "
                f"`edge-tracker calibrate {self.directory} --data YOUR_SEQUENCES`."
            )
        return self.directory / get_graph_file_name(graph, precision, backend)

    def get_verifier_path(self) -> Path:
        """The bundle's own verifier if it has one, and otherwise the pretrained one."""
        has_verifier = VERIFIER_PATH.name in self.manifest.files
        return self.directory / VERIFIER_PATH.name if has_verifier else VERIFIER_PATH

    def list_files(self) -> list[Path]:
        return [self.directory / name for name in (MANIFEST_NAME, *self.manifest.files)]


def compute_file_hash(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for block in iter(lambda: file.read(1 << 20), b""):
            digest.update(block)
    return digest.hexdigest()


def _compute_checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def read_bundle(directory: Path) -> Bundle:
    """Open a bundle. Raises ModelError if a file is missing, corrupt or of a newer format."""
    manifest = _read_manifest(directory / MANIFEST_NAME)
    for name, expected_hash in manifest.files.items():
        path = directory / name
        if Path(name).name != name or not path.is_file():
            raise ModelError(f"The bundle {directory} lacks {name}. {_CORRUPT_BUNDLE_HINT}")
        if compute_file_hash(path) != expected_hash:
            raise ModelError(
                f"{path} is truncated or modified: its SHA-256 differs. {_CORRUPT_BUNDLE_HINT}"
            )
    return Bundle(directory, manifest)


def _read_manifest(path: Path) -> Manifest:
    try:
        if path.stat().st_size > _MAX_MANIFEST_BYTES:
            raise ValueError(f"its size exceeds {_MAX_MANIFEST_BYTES >> 20} MiB")
        content = json.loads(path.read_bytes())
        if content["format_version"] > FORMAT_VERSION:
            raise ModelError(
                f"{path} has format version {content['format_version']}, newer than this "
                f"release's {FORMAT_VERSION}. Upgrade edge-tracker."
            )
        if content.pop("checksum") != _compute_checksum(content):
            raise ModelError(
                f"{path} was modified: its checksum differs. {_CORRUPT_BUNDLE_HINT} "
                "To change tracking settings, pass tuning= to Tracker."
            )
        apply_migrations(content, MANIFEST_MIGRATIONS)
        return parse_config(Manifest, content)
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}. {_CORRUPT_BUNDLE_HINT}") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise ModelError(f"{path} is corrupt ({error}). {_CORRUPT_BUNDLE_HINT}") from error


def check_output_directory(directory: Path) -> None:
    """Raise InputError unless `directory` is absent, empty or contains only a bundle."""
    if not directory.exists():
        return
    if not directory.is_dir():
        raise InputError(f"{directory} is a file. Pass a directory for the bundle.")
    variants = [("fp32", ""), ("fp16", ""), ("int8", "onnxruntime"), ("int8", "tensorrt")]
    graph_file_names = {
        get_graph_file_name(graph, *variant) for graph in GRAPHS for variant in variants
    }
    names = {path.name for path in directory.iterdir() if not _OS_METADATA.fullmatch(path.name)}
    unrelated_names = (
        names - graph_file_names - {MANIFEST_NAME, REFERENCE_NAME, VERIFIER_PATH.name}
        if names & graph_file_names
        else names
    )
    if unrelated_names:
        raise InputError(
            f"{directory} contains {min(unrelated_names)}, which is not part of a bundle. "
            "Pass a new or empty directory."
        )


def write_bundle(directory: Path, manifest: Manifest, files: Mapping[str, bytes]) -> Bundle:
    """Replace `directory` atomically with `files` and a manifest that lists their hashes."""
    check_output_directory(directory)
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    manifest = replace(manifest, files=hashes, format_version=FORMAT_VERSION)
    content = asdict(manifest)
    content["checksum"] = _compute_checksum(content)
    with replace_directory_atomically(directory) as temporary_directory:
        for name, file_content in files.items():
            (temporary_directory / name).write_bytes(file_content)
        (temporary_directory / MANIFEST_NAME).write_text(json.dumps(content, indent=1) + "\n")
    return Bundle(directory, manifest)
