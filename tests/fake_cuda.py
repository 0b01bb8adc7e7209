"""A strict fake of pycuda and cuda-python. Misuse that would crash fails an assertion."""

import threading
import weakref
from types import SimpleNamespace

import numpy as np

UNINITIALIZED_BYTE = 0xFF  # as float32, NaN


class Error(Exception):
    pass


class FakeDriver:
    """Simulates one GPU. Enqueued operations run only when their stream is synchronized."""

    def __init__(self):
        self.name, self.capability = "Xavier", (7, 2)
        self.has_gpu = self.can_capture = True
        self.stacks, self.memory, self.streams = {}, {}, weakref.WeakValueDictionary()
        self.pinned = weakref.WeakValueDictionary()
        self.allocation_count = self.enqueue_count = self.graph_launch_count = (
            self.live_graph_count
        ) = 0
        self.upload_sizes, self.synchronization_count = [], 0
        self.interrupted_call = None  # the name of the call that next raises KeyboardInterrupt
        self.context = SimpleNamespace(push=self._push)

    @property
    def stack(self):
        return self.stacks.setdefault(threading.get_ident(), [])

    def assert_context_current(self):
        assert self.stack, "invalid resource handle: no context on this thread"

    def raise_pending_interrupt(self, call):
        if self.interrupted_call == call:
            self.interrupted_call = None
            raise KeyboardInterrupt

    def map_memory(self, address, size):
        for start, block in self.memory.items():
            if start <= address and address + size <= start + len(block):
                return block[address - start :][:size]
        raise AssertionError("illegal memory access")

    def is_capturing(self, stream_handle):
        return self.streams[stream_handle].captured_operations is not None

    def launch_kernel(self, stream_handle, kernel, _spans):
        self.streams[stream_handle].enqueue(kernel)

    def _push(self):
        self.stack.append(self.context)
        self.raise_pending_interrupt("push")

    def _init(self):
        if not self.has_gpu:
            raise Error("cuInit failed: no CUDA-capable device is detected")

    def _pagelocked_empty(self, shape, dtype):
        self.assert_context_current()
        self.allocation_count += 1
        array = np.full(shape, UNINITIALIZED_BYTE, dtype)
        self.pinned[id(array)] = array
        return array

    def _map_like_host(self, allocation, host):
        self.assert_context_current()
        return self.map_memory(int(allocation), host.nbytes).view(host.dtype).reshape(host.shape)

    def _map_device_memory(self, allocation, host):
        assert id(host) in self.pinned, "an asynchronous copy needs pinned memory"
        return self._map_like_host(allocation, host)

    def _upload(self, allocation, host, stream):
        device = self._map_device_memory(allocation, host)
        stream.enqueue(lambda: self.upload_sizes.append(host.nbytes) or np.copyto(device, host))

    def _download(self, host, allocation, stream):
        device = self._map_device_memory(allocation, host)
        host.fill(UNINITIALIZED_BYTE)
        stream.enqueue(lambda: np.copyto(host, device))

    def _copy_on_device(self, destination, source, size, stream):
        views = [self.map_memory(int(allocation), size) for allocation in (destination, source)]
        stream.enqueue(lambda: np.copyto(*views))

    def create_pycuda_module(self):
        device = SimpleNamespace(
            name=lambda: self.name,
            compute_capability=lambda: self.capability,
            retain_primary_context=lambda: self.context,
        )
        return SimpleNamespace(
            Error=Error,
            init=self._init,
            get_driver_version=lambda: 11040,
            Device=lambda index: [device][index],
            Context=SimpleNamespace(
                pop=lambda: self.stack.pop(),
                get_current=lambda: self.stack[-1] if self.stack else None,
            ),
            Stream=lambda flags=0: Stream(self, flags),
            mem_alloc=lambda size: DeviceAllocation(self, size),
            pagelocked_empty=self._pagelocked_empty,
            memcpy_htod_async=self._upload,
            memcpy_dtoh_async=self._download,
            mem_get_info=lambda: ((8 << 30) - sum(map(len, self.memory.values())), 8 << 30),
            memcpy_htod=lambda device, host: np.copyto(self._map_like_host(device, host), host),
            memcpy_dtoh=lambda host, device: np.copyto(host, self._map_like_host(device, host)),
            memcpy_dtod_async=self._copy_on_device,
        )

    def create_cuda_python_module(self, is_recent):
        def begin_capture(stream, mode):
            self.assert_context_current()
            assert stream.flags == 1, "a blocking stream's capture breaks other threads"
            stream.captured_operations = []
            return (0,)

        def end_capture(stream):
            graph, stream.captured_operations = stream.captured_operations, None
            self.live_graph_count += self.can_capture
            return (0, graph) if self.can_capture else (901, None)

        def instantiate_graph(graph, flags):
            self.live_graph_count += 1
            return 0, list(graph)

        def launch_graph(executable, stream):
            self.graph_launch_count += 1
            stream.enqueue(lambda: [operation() for operation in executable])
            return (0,)

        def destroy_graph(graph):
            self.assert_context_current()
            self.live_graph_count -= 1
            return (0,)

        return SimpleNamespace(
            CUresult=SimpleNamespace(CUDA_SUCCESS=0),
            CUstreamCaptureMode=SimpleNamespace(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL=1),
            CUstream=self.streams.__getitem__,
            cuStreamBeginCapture=begin_capture,
            cuStreamEndCapture=end_capture,
            cuGraphGetNodes=lambda graph: (0, [], len(graph)),
            cuGraphLaunch=launch_graph,
            cuGraphDestroy=destroy_graph,
            cuGraphExecDestroy=destroy_graph,
            **{
                "cuGraphInstantiate"
                if is_recent
                else "cuGraphInstantiateWithFlags": instantiate_graph
            },
        )


class DeviceAllocation:
    def __init__(self, driver, size):
        driver.assert_context_current()
        driver.allocation_count += 1
        self._driver, self._address = driver, driver.allocation_count << 32
        driver.memory[self._address] = np.full(size, UNINITIALIZED_BYTE, np.uint8)

    def __int__(self):
        return self._address

    def free(self):
        self._driver.assert_context_current()
        assert not any(
            stream.pending_operations for stream in list(self._driver.streams.values())
        ), "the allocation is still in use"
        del self._driver.memory[self._address]


class Stream:
    def __init__(self, driver, flags):
        driver.assert_context_current()
        self.flags = flags
        self._driver, self.pending_operations, self.captured_operations = driver, [], None
        self.handle = id(self)
        driver.streams[self.handle] = self

    def enqueue(self, operation):
        self._driver.assert_context_current()
        (
            self.pending_operations
            if self.captured_operations is None
            else self.captured_operations
        ).append(operation)
        self._driver.enqueue_count += 1
        self._driver.raise_pending_interrupt("enqueue")

    def synchronize(self):
        self._driver.assert_context_current()
        assert self.captured_operations is None, "synchronizing invalidates a capture"
        self._driver.synchronization_count += 1
        while self.pending_operations:
            self.pending_operations.pop(0)()
