"""The engine cache. Both engines are stored in one file, so that a write is atomic."""

from __future__ import annotations

import hashlib
import io
import json
import shlex
import zipfile
from collections.abc import Mapping
from pathlib import Path

from edge_tracker.backends.tensorrt.cuda_context import CudaContext
from edge_tracker.bundle.manifest import GRAPHS
from edge_tracker.bundle.storage import Bundle
from edge_tracker.errors import BackendError
from edge_tracker.utils.files import get_cache_directory, write_file_atomically


def _compute_key(values: object) -> str:
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:16]


def get_device_cache_directory(gpu: CudaContext) -> Path:
    return (
        get_cache_directory()
        / "engines"
        / f"tensorrt-{gpu.trt.__version__}-{_compute_key(gpu.identity)}"
    )


def format_build_hint(bundle: Bundle, precision: str) -> str:
    return f"Run `edge-tracker build {shlex.quote(bundle.label)} --precision {precision}`."


class EngineCache:
    """The cached engines of one bundle and precision, for this device."""

    def __init__(self, gpu: CudaContext, bundle: Bundle, precision: str) -> None:
        paths = [bundle.get_graph_path(graph, precision, "tensorrt") for graph in GRAPHS]
        hashes = [bundle.manifest.files[path.name] for path in paths]
        self._identity = json.dumps([*hashes, precision, *gpu.identity]).encode()
        self._directory = get_device_cache_directory(gpu)
        self._stem = f"{precision}-{_compute_key(hashes)}"
        self._missing_message = (
            f"{bundle.label} has no {precision} engine "
            f"for TensorRT {gpu.trt.__version__} on {gpu.name}."
        )
        self.build_hint = format_build_hint(bundle, precision)

    def get_path(self, workspace_mib: int) -> Path:
        return self._directory / f"{self._stem}-{workspace_mib}MiB.engines"

    def list_paths(self) -> list[Path]:
        """Return one file per workspace size that was built, oldest first."""
        return sorted(
            self._directory.glob(f"{self._stem}-*.engines"),
            key=lambda path: path.stat().st_mtime_ns,
        )

    def write_plans(self, path: Path, plans: Mapping[str, bytes]) -> None:
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for name, member in {"identity": self._identity, **plans}.items():
                archive.writestr(name, member)
        write_file_atomically(path, content.getvalue())

    def read_plans(self, path: Path | None = None) -> dict[str, bytes]:
        """Return each graph's plan from `path`, or from the newest file.

        Raises BackendError if the file is missing, is for other graphs or another device, or is
        corrupt. A corrupt plan could crash TensorRT.
        """
        cached_paths = self.list_paths()
        if not cached_paths:
            raise BackendError(f"{self._missing_message} {self.build_hint}")
        path = path or cached_paths[-1]
        try:
            with zipfile.ZipFile(path) as archive:  # zipfile checks each member's CRC
                if archive.read("identity") != self._identity:
                    raise BackendError(
                        f"{path} was built for other graphs or another device. {self.build_hint}"
                    )
                return {graph: archive.read(graph) for graph in GRAPHS}
        except (zipfile.BadZipFile, KeyError, OSError, EOFError, RuntimeError, ValueError) as error:
            raise BackendError(f"{path} is corrupt or truncated. {self.build_hint}") from error
