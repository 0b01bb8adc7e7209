"""Pinned and device memory of the TensorRT backend. Every call needs a current CUDA context."""

from __future__ import annotations

import math
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from edge_tracker.backends.base import Template, get_tensor_dtype
from edge_tracker.backends.reference_check import load_inputs
from edge_tracker.bundle.reference import Tensors

ALIGNMENT_BYTES = 256  # required by TensorRT for tensor addresses


class HostDeviceBuffer:
    """Tensors packed in one pinned and one device allocation, so that one copy moves them all.

    With `device_owner`, it adds pinned memory to that buffer's device allocation. Enqueued copies
    read and write pinned memory later, so each search of a batch needs its own.
    """

    def __init__(
        self,
        cuda: Any,
        stream: Any,
        shapes: Mapping[str, Sequence[int]],
        device_owner: HostDeviceBuffer | None = None,
    ) -> None:
        self._cuda, self._stream, self._owns_device = cuda, stream, device_owner is None
        spans, self.byte_count = {}, 0
        for name, shape in shapes.items():
            size = math.prod(shape) * np.dtype(get_tensor_dtype(name)).itemsize
            spans[name] = slice(self.byte_count, self.byte_count + size)
            self.byte_count += math.ceil(size / ALIGNMENT_BYTES) * ALIGNMENT_BYTES
        self._host = cuda.pagelocked_empty(self.byte_count, np.uint8)
        self._host.fill(0)
        self._device: Any = (
            device_owner._device if device_owner else cuda.mem_alloc(self.byte_count)
        )
        self.addresses = {name: int(self._device) + span.start for name, span in spans.items()}
        self.tensors: Tensors = {
            name: self._host[span].view(get_tensor_dtype(name)).reshape(shapes[name])
            for name, span in spans.items()
        }

    def upload(self) -> None:
        self._cuda.memcpy_htod_async(self._device, self._host, self._stream)

    def download(self) -> None:
        self._cuda.memcpy_dtoh_async(self._host, self._device, self._stream)

    def copy_from_device(self, source: Any) -> None:
        self._cuda.memcpy_dtod_async(self._device, source, self.byte_count, self._stream)

    def copy_to_device(self, destination: Any) -> None:
        self._cuda.memcpy_dtod_async(destination, self._device, self.byte_count, self._stream)

    def release(self) -> None:
        if self._owns_device:
            self._device.free()
        # Pinned memory is freed with its last view, which must happen in the context.
        self.tensors.clear()
        del self._host, self._stream


class DeviceTemplateCache:
    """Keeps a device copy of every live template, so that each is uploaded once.

    A CUDA graph reads fixed addresses. Switching targets therefore copies the template into
    `buffer` within the device. The allocation of a garbage-collected template is reused.
    """

    def __init__(self, cuda: Any, buffer: HostDeviceBuffer) -> None:
        self._cuda, self._buffer = cuda, buffer
        self._allocations: list[Any] = []
        self._indices: weakref.WeakKeyDictionary[Template, int] = weakref.WeakKeyDictionary()
        self._bound: weakref.ref[Template] | None = None

    def bind_template(self, template: Template, staging: HostDeviceBuffer | None = None) -> None:
        """Enqueue the copies, if any, that put `template` into the buffer's device memory.

        A new template is uploaded from the pinned memory of `staging`, or else the buffer's.
        """
        if self._bound is not None and self._bound() is template:
            return
        self._bound = None  # stays unset if KeyboardInterrupt is raised below
        if template in self._indices:
            self._buffer.copy_from_device(self._allocations[self._indices[template]])
        else:
            index = self._find_free_index()
            staging = staging or self._buffer
            load_inputs(staging.tensors, template.tensors)
            staging.upload()
            self._buffer.copy_to_device(self._allocations[index])
            self._indices[template] = index
        self._bound = weakref.ref(template)

    def release(self) -> None:
        while self._allocations:
            self._allocations.pop().free()

    def _find_free_index(self) -> int:
        free_indices = set(range(len(self._allocations))).difference(self._indices.values())
        if free_indices:
            return min(free_indices)
        self._allocations.append(self._cuda.mem_alloc(self._buffer.byte_count))
        return len(self._allocations) - 1
