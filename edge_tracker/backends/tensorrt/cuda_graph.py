"""CUDA graph capture and launch, through cuda-python, since pycuda cannot capture a stream."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Callable

from edge_tracker.errors import BackendError

# The module moved in cuda-python 12.6.
_DRIVER_MODULES = ("cuda.bindings.driver", "cuda.cuda")


def find_driver() -> Any | None:
    """Return cuda-python's driver module, or None if it is not installed."""
    for name in _DRIVER_MODULES:
        with suppress(ImportError):
            return importlib.import_module(name)
    return None


class StreamProgram:
    """Operations that enqueue work on `stream`, replayed as a CUDA graph where capture works.

    `node_count` is the graph's number of kernels and copies, or None if there is no graph.
    """

    def __init__(self, stream: Any, operations: Sequence[Callable[[], None]]) -> None:
        self._stream, self._operations = stream, operations
        self._driver: Any = find_driver()
        self._executable: Any = None
        self.node_count: int | None = None

    def capture(self) -> None:
        self.run()  # an engine's first run does setup work that cannot be captured
        if self._driver is not None:
            # cuda-python raises RuntimeError for a call that the installed driver lacks.
            with suppress(RuntimeError, BackendError):
                self._capture_graph()

    def run(self) -> None:
        """Enqueue the work, and wait for it to finish."""
        self.enqueue()
        self._stream.synchronize()

    def enqueue(self) -> None:
        if self._executable is None:
            self._enqueue_operations()
        else:
            self._call_driver("cuGraphLaunch", self._executable, self._driver_stream)

    def release(self) -> None:
        if self._executable is not None:
            self._driver.cuGraphExecDestroy(self._executable)
        del self._stream, self._operations

    def _enqueue_operations(self) -> None:
        for operation in self._operations:
            operation()

    def _capture_graph(self) -> None:
        driver = self._driver
        self._driver_stream = driver.CUstream(self._stream.handle)
        # Thread-local, so that other threads may use CUDA during the capture.
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        self._call_driver("cuStreamBeginCapture", self._driver_stream, mode)
        try:
            self._enqueue_operations()
        except BaseException:
            status, graph = driver.cuStreamEndCapture(self._driver_stream)
            if status == driver.CUresult.CUDA_SUCCESS:
                driver.cuGraphDestroy(graph)
            raise
        (graph,) = self._call_driver("cuStreamEndCapture", self._driver_stream)
        try:
            _, node_count = self._call_driver("cuGraphGetNodes", graph)
            # Newer releases lack this name. CUDA 11's cuGraphInstantiate has another signature.
            name = "cuGraphInstantiateWithFlags"
            (self._executable,) = self._call_driver(
                name if hasattr(driver, name) else "cuGraphInstantiate", graph, 0
            )
            self.node_count = node_count
        finally:
            driver.cuGraphDestroy(graph)

    def _call_driver(self, name: str, *arguments: Any) -> list[Any]:
        status, *results = getattr(self._driver, name)(*arguments)
        if status != self._driver.CUresult.CUDA_SUCCESS:
            raise BackendError(f"CUDA's {name} failed with {status!r}. Restart the program.")
        return results
