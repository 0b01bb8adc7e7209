"""The TensorRT backend's use of CUDA: graph capture, streams and memory, on a real driver."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import track_frames

from edge_tracker import Tracker
from edge_tracker.backends.selection import open_backend
from edge_tracker.backends.tensorrt import cuda_graph
from edge_tracker.backends.tensorrt.builder import build_engines
from edge_tracker.bundle.registry import open_bundle

pytestmark = pytest.mark.gpu


@pytest.fixture(autouse=True)
def cached_engines(real_gpu):
    build_engines(open_bundle("lite"), "fp16")
    yield
    assert real_gpu.cuda.Context.get_current() is None


def test_cuda_graph_matches_direct_launches(monkeypatch, synthetic_sequence):
    if cuda_graph.find_driver() is None:
        pytest.skip("cuda-python is not installed")
    results = []
    for expects_graph in (True, False):
        backend = open_backend(open_bundle("lite"), "tensorrt", "fp16")
        assert backend.uses_cuda_graph == expects_graph
        with Tracker(backend) as tracker:
            results.append(
                track_frames(tracker, synthetic_sequence.frames, synthetic_sequence.boxes[0])
            )
        monkeypatch.setattr(cuda_graph, "find_driver", lambda: None)
    assert results[0] == results[1]


def test_capture_allows_default_stream_work_in_other_threads(real_gpu):
    cuda, is_finished = real_gpu.cuda, threading.Event()

    def copy_until_finished():
        allocation, copy_count, result = cuda.mem_alloc(4), 0, np.empty(1, np.int32)
        while not is_finished.wait(0.0001):
            copy_count += 1
            cuda.memcpy_htod(allocation, np.array([copy_count], np.int32))
            cuda.memcpy_dtoh(result, allocation)
            assert result[0] == copy_count
        allocation.free()
        return copy_count

    with ThreadPoolExecutor(1) as pool:
        copies = pool.submit(real_gpu.call, copy_until_finished)
        try:
            for _ in range(5):
                backend = open_backend(open_bundle("lite"), "tensorrt", "fp16")
                assert backend.uses_cuda_graph == (cuda_graph.find_driver() is not None)
                backend.close()
        finally:
            is_finished.set()
        assert copies.result() > 0


def test_close_frees_device_memory(real_gpu):
    def measure_free_bytes(tracker_count):
        for _ in range(tracker_count):
            Tracker("lite", "tensorrt", "fp16").close()
        return real_gpu.call(real_gpu.cuda.mem_get_info)[0]

    free_bytes = measure_free_bytes(2)
    assert free_bytes - measure_free_bytes(40) <= 2 << 20  # one page
