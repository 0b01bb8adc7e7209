"""The TensorRT backend. A search is one CUDA graph launch: upload, inference and download."""

from __future__ import annotations

import json
import re
import time
import weakref
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Callable

import numpy as np

from edge_tracker.backends.base import (
    Backend,
    Template,
    check_tensor_shapes,
    copy_tensors,
    get_tensor_dtype,
)
from edge_tracker.backends.reference_check import compare_reference_outputs
from edge_tracker.backends.tensorrt.cuda_context import CudaContext
from edge_tracker.backends.tensorrt.cuda_graph import StreamProgram
from edge_tracker.backends.tensorrt.cuda_memory import DeviceTemplateCache, HostDeviceBuffer
from edge_tracker.bundle.manifest import GRAPHS, Manifest
from edge_tracker.bundle.reference import Tensors, load_reference_samples
from edge_tracker.bundle.storage import Bundle
from edge_tracker.errors import BackendError

# During a capture on a blocking stream, CUDA rejects other threads' default-stream work.
CU_STREAM_NON_BLOCKING = 1
_PRECISION_PATTERNS = {"int8": "int8", "fp16": "fp16|half", "fp32": "fp32|float"}


@dataclass(frozen=True)
class EngineInfo:
    """`layer_precisions` counts layers by their input type; a fused subgraph is one layer."""

    layer_count: int
    layer_precisions: dict[str, int]
    cuda_graph_node_count: int | None
    plan_bytes: int
    activation_bytes: int


def get_numpy_dtype(trt: Any, dtype: Any) -> type | None:
    """Replaces `trt.nptype`, which fails in TensorRT 8.5 with numpy 1.24."""
    return {trt.DataType.FLOAT: np.float32, trt.DataType.UINT8: np.uint8}.get(dtype)


def _get_layer_precision(layer: Mapping[str, Any] | str) -> str:
    if isinstance(layer, str):  # an engine built without detailed profiling has only names
        return "other"
    for tensor in (*layer.get("Inputs", ()), *layer.get("Outputs", ())):
        for precision, pattern in _PRECISION_PATTERNS.items():
            if re.search(rf"\b({pattern})\b", tensor.get("Format/Datatype", "").lower()):
                return precision
    return "other"


class _Engine:
    """One graph's engine and execution context, bound to fixed buffers."""

    def __init__(self, gpu: CudaContext, stream_handle: int, plan: bytes, hint: str) -> None:
        self._gpu, self._stream_handle, self._hint = gpu, stream_handle, hint
        self._plan_bytes = len(plan)
        self._runtime = gpu.trt.Runtime(gpu.logger)
        self._engine = self._runtime.deserialize_cuda_engine(plan)
        self._context: Any = None
        if self._engine is not None:
            self._context = self._engine.create_execution_context()

    def bind_buffers(
        self, manifest: Manifest, graph: str, buffers: Sequence[HostDeviceBuffer]
    ) -> None:
        if self._context is None:
            raise self._create_error("cannot load the engine")
        engine = self._engine
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        shapes = {name: tuple(engine.get_tensor_shape(name)) for name in names}
        check_tensor_shapes(manifest, graph, shapes, f"The {graph} engine")
        for buffer in buffers:
            for name, address in buffer.addresses.items():
                dtype = get_numpy_dtype(self._gpu.trt, engine.get_tensor_dtype(name))
                if dtype != get_tensor_dtype(name):
                    raise self._create_error(f"reports an unexpected data type for {name}")
                if not self._context.set_tensor_address(name, address):
                    raise self._create_error(f"rejected the address of {name}")

    def enqueue(self) -> None:
        if not self._context.execute_async_v3(self._stream_handle):
            raise self._create_error("failed to run the engine")

    def get_info(self, cuda_graph_node_count: int | None) -> EngineInfo:
        engine, json_format = self._engine, self._gpu.trt.LayerInformationFormat.JSON
        description = engine.create_engine_inspector().get_engine_information(json_format)
        layers = json.loads(description)["Layers"]
        is_legacy = self._gpu.version < (10, 1)
        return EngineInfo(
            len(layers),
            dict(Counter(map(_get_layer_precision, layers))),
            cuda_graph_node_count,
            self._plan_bytes,
            engine.device_memory_size if is_legacy else engine.device_memory_size_v2,
        )

    def release(self) -> None:
        del self._context, self._engine, self._runtime  # in this order, as TensorRT requires

    def _create_error(self, cause: str) -> BackendError:
        return BackendError(f"TensorRT {cause}: {self._gpu.pop_errors()}. {self._hint}")


class _Pipeline:
    """Owns every GPU resource of a backend. Its methods need a current CUDA context."""

    def __init__(
        self, gpu: CudaContext, manifest: Manifest, plans: Mapping[str, bytes], hint: str
    ) -> None:
        self._gpu = gpu
        self._stream = gpu.cuda.Stream(CU_STREAM_NON_BLOCKING)
        self._resources = ExitStack()
        self._resources.callback(vars(self).pop, "_stream")
        try:
            self._load_engines(manifest, plans, hint)
        except BaseException:
            self.release()
            raise

    def _load_engines(self, manifest: Manifest, plans: Mapping[str, bytes], hint: str) -> None:
        self.template_crops = self._allocate_buffer(manifest.get_crop_shapes("template"))
        self.search_crops = self._allocate_buffer(manifest.get_crop_shapes("search"))
        self._template_outputs = self._allocate_buffer(manifest.template_tensors)
        self._search_outputs = self._allocate_buffer(manifest.get_output_shapes("search"))
        template = self._allocate_buffer(manifest.template_tensors)
        self._templates = self._register_resource(DeviceTemplateCache(self._gpu.cuda, template))
        self._templates.bind_template(Template(self._template_outputs.tensors))
        buffers = {
            "template": (self.template_crops, self._template_outputs),
            "search": (self.search_crops, template, self._search_outputs),
        }
        self._search_buffers = buffers["search"]
        self._batch_buffers: list[list[HostDeviceBuffer]] = []
        self._engines: dict[str, _Engine] = {}
        self.programs: dict[str, StreamProgram] = {}
        for graph in GRAPHS:
            engine = self._register_resource(
                _Engine(self._gpu, self._stream.handle, plans[graph], hint)
            )
            engine.bind_buffers(manifest, graph, buffers[graph])
            self._engines[graph] = engine
            self.programs[graph] = self._capture_program(
                buffers[graph][0].upload, engine.enqueue, buffers[graph][-1].download
            )
        self._network_program = self._capture_program(self._engines["search"].enqueue)
        self._stage_programs: dict[str, StreamProgram] = {}

    def encode(self) -> Template:
        self.programs["template"].run()
        return Template(copy_tensors(self._template_outputs.tensors))

    def search(self, template: Template) -> tuple[np.ndarray, np.ndarray]:
        self._templates.bind_template(template)
        self.programs["search"].run()
        return self._search_outputs.tensors["scores"][0], self._search_outputs.tensors["boxes"][0]

    def search_batch(
        self, templates: Sequence[Template], fill_inputs: Callable[[int, Tensors], None]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """The host extracts each crop while the GPU runs the searches before it."""
        while len(self._batch_buffers) < len(templates):
            self._batch_buffers.append(
                [
                    self._allocate_buffer(
                        {name: tensor.shape for name, tensor in buffer.tensors.items()}, buffer
                    )
                    for buffer in self._search_buffers
                ]
            )
        try:
            for index, template in enumerate(templates):
                crops, template_staging, outputs = self._batch_buffers[index]
                fill_inputs(index, crops.tensors)
                self._templates.bind_template(template, template_staging)
                crops.upload()
                self._network_program.enqueue()
                outputs.download()
        finally:
            self._stream.synchronize()
        return [
            (outputs.tensors["scores"][0], outputs.tensors["boxes"][0])
            for *_, outputs in self._batch_buffers[: len(templates)]
        ]

    def time_search(self, template: Template) -> dict[str, float]:
        self._templates.bind_template(template)
        self._stage_programs = self._stage_programs or {
            "upload": self._capture_program(self.search_crops.upload),
            "network": self._network_program,
            "download": self._capture_program(self._search_outputs.download),
        }
        seconds = {}
        for stage, program in self._stage_programs.items():
            start = time.perf_counter()
            program.run()
            seconds[stage] = time.perf_counter() - start
        return seconds

    def inspect_engines(self) -> dict[str, EngineInfo]:
        return {
            graph: engine.get_info(self.programs[graph].node_count)
            for graph, engine in self._engines.items()
        }

    def release(self) -> None:
        with self._resources:
            self._stream.synchronize()

    def _register_resource(self, resource: Any) -> Any:
        self._resources.callback(resource.release)
        return resource

    def _allocate_buffer(
        self, shapes: Mapping[str, Sequence[int]], device_owner: HostDeviceBuffer | None = None
    ) -> HostDeviceBuffer:
        return self._register_resource(
            HostDeviceBuffer(self._gpu.cuda, self._stream, shapes, device_owner)
        )

    def _capture_program(self, *operations: Callable[[], None]) -> StreamProgram:
        program = self._register_resource(StreamProgram(self._stream, operations))
        program.capture()
        return program


class TensorRtBackend(Backend):
    name = "tensorrt"
    device = "cuda"

    def __init__(
        self,
        gpu: CudaContext,
        manifest: Manifest,
        precision: str,
        plans: Mapping[str, bytes],
        hint: str,
    ) -> None:
        super().__init__(manifest, precision)
        self._gpu = gpu
        self._pipeline = gpu.call(_Pipeline, gpu, manifest, plans, hint)
        # Also runs for a tracker that is garbage-collected, or still open at exit.
        self._release = weakref.finalize(self, gpu.call, self._pipeline.release)
        self.template_inputs = self._pipeline.template_crops.tensors
        self.search_inputs = self._pipeline.search_crops.tensors

    @property
    def uses_cuda_graph(self) -> bool:
        return self._pipeline.programs["search"].node_count is not None

    def encode(self) -> Template:
        return self._gpu.call(self._pipeline.encode)

    def search(self, template: Template) -> tuple[np.ndarray, np.ndarray]:
        return self._gpu.call(self._pipeline.search, template)

    def search_batch(
        self, templates: Sequence[Template], fill_inputs: Callable[[int, Tensors], None]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        return self._gpu.call(self._pipeline.search_batch, templates, fill_inputs)

    def time_search(self, template: Template) -> dict[str, float]:
        return self._gpu.call(self._pipeline.time_search, template)

    def inspect_engines(self) -> dict[str, EngineInfo]:
        return self._gpu.call(self._pipeline.inspect_engines)

    def close(self) -> None:
        self._release()


def open_validated_backend(
    gpu: CudaContext, bundle: Bundle, precision: str, plans: Mapping[str, bytes], hint: str
) -> TensorRtBackend:
    """Load `plans`, and check them against the bundle's reference outputs.

    Raises BackendError, whose message ends with `hint`, if they fail to load or to match.
    """
    with ExitStack() as stack:
        backend = TensorRtBackend(gpu, bundle.manifest, precision, plans, hint)
        stack.callback(backend.close)
        output_error = compare_reference_outputs(backend, load_reference_samples(bundle))
        tolerance = bundle.manifest.tolerances[precision]
        if not output_error.is_within_tolerance(tolerance):
            raise BackendError(
                f"The {precision} engines of {bundle.label} do not match the reference outputs: "
                f"{output_error.format_mismatch(tolerance)}. {hint}"
            )
        stack.pop_all()
    return backend
