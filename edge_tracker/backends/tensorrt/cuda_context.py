"""The process-wide handle to TensorRT and the CUDA driver."""

from __future__ import annotations

import importlib
from collections import deque
from functools import lru_cache
from typing import Any, Callable, TypeVar

from edge_tracker.errors import BackendError
from edge_tracker.utils import system_info

Value = TypeVar("Value")

MIN_TENSORRT_VERSION = (8, 5)


def import_library(module_name: str) -> Any:
    """Import a GPU library. Raises BackendError with an installation hint if that fails."""
    try:
        return importlib.import_module(module_name)
    except (ImportError, OSError) as error:
        hint = "Install the NVIDIA driver, and the 'tensorrt' extra: pip install '.[tensorrt]'"
        if system_info.is_jetson() and module_name == "tensorrt":
            hint = (
                "Install nvidia-jetpack, create the venv with --system-site-packages, "
                "and start containers with --runtime nvidia"
            )
        raise BackendError(
            f"TensorRT cannot run: importing {module_name} failed ({error}). {hint}."
        ) from error


def _create_error_logger(trt: Any, errors: deque[str]) -> Any:
    class Logger(trt.ILogger):
        def __init__(self) -> None:
            trt.ILogger.__init__(self)

        def log(self, severity: Any, message: str) -> None:
            if severity in (trt.ILogger.ERROR, trt.ILogger.INTERNAL_ERROR):
                errors.append(message)

    return Logger()


class CudaContext:
    """Uses CUDA's primary context, which PyTorch, OpenCV and other libraries also use."""

    def __init__(self) -> None:
        self.trt = import_library("tensorrt")
        self.version = tuple(int(part) for part in self.trt.__version__.split(".")[:2])
        if self.version < MIN_TENSORRT_VERSION:
            raise BackendError(
                f"TensorRT {self.trt.__version__} is unsupported. Use 8.5 (JetPack 5.1) or later."
            )
        self.cuda = import_library("pycuda.driver")
        try:
            self.cuda.init()
            device = self.cuda.Device(0)
            self.name = device.name()
            self.capability = ".".join(map(str, device.compute_capability()))
            driver_version = self.cuda.get_driver_version()
            self.cuda_version = f"{driver_version // 1000}.{driver_version % 1000 // 10}"
            # Never detached: pycuda's detach pushes a primary context and does not pop it.
            self._context = device.retain_primary_context()
        except self.cuda.Error as error:
            raise BackendError(
                f"TensorRT cannot run: CUDA finds no usable GPU ({error}). Check the NVIDIA "
                "driver, that this user is in the video group, and a container's --runtime nvidia."
            ) from error
        self._errors: deque[str] = deque(maxlen=8)
        self.logger = _create_error_logger(self.trt, self._errors)

    @property
    def identity(self) -> list[str]:
        """The properties of this machine that a serialized engine depends on."""
        return [self.trt.__version__, self.name, self.capability, self.cuda_version]

    def call(self, function: Callable[..., Value], *arguments: Any) -> Value:
        """Push the context on this thread, call `function`, and pop the context.

        This is not a context manager, because a KeyboardInterrupt in `__enter__` or `__exit__`
        could skip the pop. CUDA errors are raised as BackendError.
        """
        try:
            try:
                self._context.push()
                return function(*arguments)
            finally:
                if self.cuda.Context.get_current() == self._context:
                    self.cuda.Context.pop()
        except self.cuda.Error as error:
            raise BackendError(
                f"CUDA failed ({error}). Free some memory and restart the program; "
                "`edge-tracker doctor` checks the installation."
            ) from error

    def pop_errors(self) -> str:
        """Return and clear the error messages that TensorRT has logged."""
        messages = "; ".join(self._errors) or "no error was logged"
        self._errors.clear()
        return messages


@lru_cache(maxsize=None)
def get_cuda_context() -> CudaContext:
    return CudaContext()
