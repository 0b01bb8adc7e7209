"""Checks the installation, and gives a hint for each missing or broken component."""

from __future__ import annotations

import importlib
import os
import platform
from collections.abc import Iterator
from importlib import metadata
from typing import Literal, NamedTuple

import cv2

from edge_tracker.backends.onnxruntime_probe import probe_onnxruntime
from edge_tracker.backends.tensorrt.cuda_context import get_cuda_context, import_library
from edge_tracker.backends.tensorrt.cuda_graph import find_driver
from edge_tracker.errors import BackendError
from edge_tracker.sources.gstreamer import has_gstreamer
from edge_tracker.utils import system_info

# The packages of each library install into one directory, and overwrite each other's files.
_CONFLICTING_PACKAGES = {
    "OpenCV": (
        "opencv-python",
        "opencv-python-headless",
        "opencv-contrib-python",
        "opencv-contrib-python-headless",
    ),
    "ONNX Runtime": ("onnxruntime", "onnxruntime-gpu"),
}
_OPTIONAL_PACKAGES = {
    "RealSense": ("pyrealsense2", "realsense"),
    "MAVLink": ("pymavlink", "mavlink"),
    "PyTorch": ("torch", "export"),
}


class DiagnosticResult(NamedTuple):
    """The status is `absent` for an unavailable optional component, and `fault` for an error."""

    component: str
    status: Literal["ok", "absent", "fault"]
    detail: str


def _get_package_version(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def run_diagnostics() -> list[DiagnosticResult]:
    return [
        *_check_platform(),
        *_check_gpu(),
        _check_opencv(),
        _check_onnxruntime(),
        *_check_package_conflicts(),
        *_check_serial_ports(),
        *_check_optional_packages(),
    ]


def _check_platform() -> Iterator[DiagnosticResult]:
    yield DiagnosticResult(
        "Machine", "ok", f"{system_info.get_device_name()}, Python {platform.python_version()}"
    )
    if not system_info.is_jetson():
        yield DiagnosticResult("JetPack", "absent", "This is not a Jetson.")
    elif system_info.get_jetpack_series() == 4:
        yield DiagnosticResult("JetPack", "fault", "JetPack 4 is not supported. Flash JetPack 5.1.")
    else:
        series, l4t, mode = (
            value or "unknown"
            for value in (
                system_info.get_jetpack_series(),
                system_info.get_l4t_version(),
                system_info.get_power_mode(),
            )
        )
        yield DiagnosticResult("JetPack", "ok", f"{series} (L4T {l4t}), power mode {mode}")


def _check_gpu() -> Iterator[DiagnosticResult]:
    missing_status: Literal["absent", "fault"] = "fault" if system_info.is_jetson() else "absent"
    library_count = 0
    for component, module in (("TensorRT", "tensorrt"), ("pycuda", "pycuda.driver")):
        try:
            version = getattr(import_library(module), "__version__", None) or _get_package_version(
                component
            )
            library_count += 1
            yield DiagnosticResult(component, "ok", version or "installed")
        except BackendError as error:
            yield DiagnosticResult(component, missing_status, str(error))
    if library_count < 2:
        yield DiagnosticResult(
            "CUDA", missing_status, "Not checked, since it needs TensorRT and pycuda."
        )
        return
    try:
        gpu = get_cuda_context()
        yield DiagnosticResult(
            "CUDA", "ok", f"{gpu.cuda_version} on {gpu.name}, capability {gpu.capability}"
        )
    except BackendError as error:
        yield DiagnosticResult("CUDA", "fault", str(error))
    if find_driver():
        yield DiagnosticResult("CUDA graphs", "ok", "cuda-python is installed")
    else:
        yield DiagnosticResult(
            "CUDA graphs", "absent", "Install cuda-python to reduce launch overhead."
        )


def _check_opencv() -> DiagnosticResult:
    if has_gstreamer():
        return DiagnosticResult("OpenCV", "ok", f"{cv2.__version__} with GStreamer")
    detail = f"{cv2.__version__} without GStreamer"
    if not system_info.is_jetson():
        return DiagnosticResult("OpenCV", "ok", detail)
    packages = (
        " ".join(filter(_get_package_version, _CONFLICTING_PACKAGES["OpenCV"])) or "opencv-python"
    )
    return DiagnosticResult(
        "OpenCV",
        "fault",
        f"{detail}, so CSI cameras cannot open. Run `pip uninstall {packages}` to use JetPack's.",
    )


def _check_onnxruntime() -> DiagnosticResult:
    try:
        return DiagnosticResult("ONNX Runtime", "ok", probe_onnxruntime())
    except BackendError as error:  # a Jetson builds, verifies and tracks without it
        return DiagnosticResult(
            "ONNX Runtime", "absent" if system_info.is_jetson() else "fault", str(error)
        )


def _check_serial_ports() -> Iterator[DiagnosticResult]:
    """An unusable port is not an error, since MAVLink can also use USB or a network."""
    consoles = system_info.find_serial_consoles()
    for path in sorted(system_info.ROOT.glob("dev/ttyTHS*")):
        hints = []
        if path.name in consoles:
            hints.append(
                "A login console uses it. Run `sudo systemctl disable --now nvgetty`, and reboot."
            )
        if not os.access(path, os.R_OK | os.W_OK):
            hints.append(
                "This user cannot open it. Run `sudo usermod -aG dialout $USER`, and log in again."
            )
        yield DiagnosticResult(
            f"/dev/{path.name}",
            "absent" if hints else "ok",
            " ".join(hints) or "Available for MAVLink",
        )


def _check_package_conflicts() -> Iterator[DiagnosticResult]:
    for library, packages in _CONFLICTING_PACKAGES.items():
        installed_packages = " ".join(filter(_get_package_version, packages))
        if " " in installed_packages:
            hint = f"Run `pip uninstall {installed_packages}`, then install only one."
            yield DiagnosticResult(
                f"{library} wheels", "fault", f"They overwrite each other's files. {hint}"
            )


def _check_optional_packages() -> Iterator[DiagnosticResult]:
    for component, (distribution, extra) in _OPTIONAL_PACKAGES.items():
        version = _get_package_version(distribution)
        if version is None:
            yield DiagnosticResult(
                component, "absent", f"Install the '{extra}' extra if you need it."
            )
            continue
        try:
            if distribution == "pyrealsense2":  # the only one that needs system libraries
                importlib.import_module(distribution)
            yield DiagnosticResult(component, "ok", version)
        except ImportError as error:
            yield DiagnosticResult(
                component, "fault", f"{error}. Install libusb-1.0-0 and libudev1."
            )
