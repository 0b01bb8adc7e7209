"""Tests ONNX Runtime in a subprocess. Before 1.27 it can abort on ARM if cores are offline."""

from __future__ import annotations

import subprocess
import sys

from edge_tracker import pretrained
from edge_tracker.bundle.storage import get_graph_file_name
from edge_tracker.errors import BackendError
from edge_tracker.utils import system_info

TIMEOUT_SECONDS = 120
_PROBE_SCRIPT = """import sys, onnxruntime
onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
providers = ", ".join(onnxruntime.get_available_providers()).replace("ExecutionProvider", "")
print(f"{onnxruntime.__version__} ({providers})")"""


def probe_onnxruntime() -> str:
    """Return the version and providers. Raises BackendError if ONNX Runtime cannot load a graph."""
    graph_path = (
        pretrained.DIRECTORY / pretrained.DEFAULT_MODEL / get_graph_file_name("template", "fp32")
    )
    command = [sys.executable, "-c", _PROBE_SCRIPT, str(graph_path)]
    try:
        process = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired as error:
        raise BackendError(f"ONNX Runtime did not start within {TIMEOUT_SECONDS} s.") from error
    if process.returncode == 0:
        return process.stdout.strip()
    cause = process.stderr.strip().rpartition("\n")[2] or f"exit status {process.returncode}"
    hint = "Run `pip install --force-reinstall onnxruntime`."
    if process.returncode < 0 and (offline_cores := system_info.get_offline_cores()):
        hint = (
            f"CPU cores {offline_cores} are offline. Use the tensorrt backend, "
            "or select an nvpmodel power mode that enables all cores."
        )
    raise BackendError(f"ONNX Runtime cannot start ({cause}). {hint}")
