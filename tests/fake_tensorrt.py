"""A strict fake of TensorRT 8.5, 10 and 11, which runs the real graphs on ONNX Runtime.

test_tensorrt_api.py checks every public name here against the real bindings.
"""

import enum
import hashlib
import json
import math
import weakref
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import numpy as np
import onnx

from edge_tracker.backends.onnxruntime import open_session
from edge_tracker.onnx_passes.fp16 import simulate_fp16
from edge_tracker.onnx_passes.graph import create_unoptimized_session_options
from edge_tracker.onnx_passes.tensorrt_compatibility import find_unsupported_nodes

VERSIONS = ("8.5.2.2", "10.3.0", "11.4.0.106")
_TYPES = {"tensor(float)": ("FLOAT", np.float32), "tensor(uint8)": ("UINT8", np.uint8)}
# Shared between versions, since the graphs and the tests' frames are the same for each.
_SESSIONS, _CACHED_OUTPUTS = {}, {}


def _compute_digest(*parts):
    return hashlib.sha1(b"".join(parts)).hexdigest()


def _run_session(key, feed):
    cache_key = key, _compute_digest(*(value.tobytes() for value in feed.values()))
    if cache_key not in _CACHED_OUTPUTS:
        _CACHED_OUTPUTS[cache_key] = _SESSIONS[key].run(None, feed)
    return _CACHED_OUTPUTS[cache_key]


def _describe_layers(model, flags):
    """One layer per convolution, with the format strings of TensorRT 8.5's inspector."""
    dequantized = {
        node.output[0] for node in model.graph.node if node.op_type == "DequantizeLinear"
    }
    float_format = (
        "Channel major FP16 format where channel % 8 == 0"
        if "FP16" in flags
        else "Row major linear FP32"
    )
    int8_format = "Thirty-two wide channel vectorized row major Int8 format"
    return [
        {
            "Name": node.name,
            "Inputs": [
                {"Format/Datatype": int8_format if node.input[0] in dequantized else float_format}
            ],
        }
        for node in model.graph.node
        if node.op_type == "Conv"
    ]


def create_fake_tensorrt(version, driver):
    """Return the fake module, and a state object for injecting errors and inspecting builds."""
    major = int(version.split(".")[0])
    state = SimpleNamespace(builds=[], parser_errors=[], out_of_memory=False, transform_output=None)

    def get_device_identity():
        return [version, driver.name, list(driver.capability)]

    DataType = enum.Enum("DataType", "FLOAT HALF UINT8")
    MemoryPoolType = enum.Enum("MemoryPoolType", "WORKSPACE")
    BuilderFlag = enum.Enum("BuilderFlag", "TF32 FP16 INT8" if major < 11 else "TF32")
    TacticSource = enum.IntEnum(
        "TacticSource",
        ["CUBLAS", "CUBLAS_LT", "CUDNN"] * (major < 11)
        + ["EDGE_MASK_CONVOLUTIONS", "JIT_CONVOLUTIONS"],
        start=0,
    )
    ProfilingVerbosity = enum.Enum("ProfilingVerbosity", "LAYER_NAMES_ONLY DETAILED")
    LayerInformationFormat = enum.Enum("LayerInformationFormat", "JSON")
    NetworkDefinitionCreationFlag = enum.IntEnum(
        "NetworkDefinitionCreationFlag", {"EXPLICIT_BATCH": 0} if major < 11 else {}
    )

    class ILogger:
        INTERNAL_ERROR, ERROR, WARNING = range(3)

        def __init__(self):
            self._is_initialized = True

    class INetworkDefinition:
        def __init__(self, flags):
            self._flags, self._parser = flags, None

    class OnnxParser:
        def __init__(self, network, logger):
            assert logger._is_initialized
            self._network, self._errors = network, []
            network._parser = weakref.ref(self)

        def parse(self, model):
            self._model = onnx.load_from_string(model)
            self._errors = [*state.parser_errors, *find_unsupported_nodes(self._model)]
            if self._network._flags != (1 if major < 10 else 0):
                self._errors.append("invalid network flags")
            return not self._errors

        @property
        def num_errors(self):
            return len(self._errors)

        def get_error(self, index):
            return self._errors[index]

    class ITimingCache:
        def __init__(self, content):
            self._content = (
                json.loads(content) if content else {"device": get_device_identity(), "builds": 0}
            )

        def serialize(self):
            return memoryview(json.dumps(self._content).encode())

    class IBuilderConfig:
        def __init__(self):
            self._flags, self._workspace, self._timing_cache = {"TF32"}, None, None
            self._tactic_sources = (1 << len(TacticSource)) - 1
            self.profiling_verbosity = ProfilingVerbosity.LAYER_NAMES_ONLY

        def get_tactic_sources(self):
            return self._tactic_sources

        def set_tactic_sources(self, tactic_sources):
            self._tactic_sources = tactic_sources
            return True

        def set_flag(self, flag):
            self._flags.add(BuilderFlag(flag).name)

        def clear_flag(self, flag):
            self._flags.discard(BuilderFlag(flag).name)

        def set_memory_pool_limit(self, pool, pool_size):
            assert pool is MemoryPoolType.WORKSPACE
            self._workspace = pool_size

        def create_timing_cache(self, serialized_timing_cache):
            return ITimingCache(serialized_timing_cache)

        def set_timing_cache(self, cache, ignore_mismatch):
            self._timing_cache = weakref.ref(cache)
            return ignore_mismatch or cache._content["device"] == get_device_identity()

    class Builder:
        def __init__(self, logger):
            driver.assert_context_current()
            self._logger = logger

        def create_network(self, flags=0):
            return INetworkDefinition(flags)

        def create_builder_config(self):
            return IBuilderConfig()

        def build_serialized_network(self, network, config):
            driver.assert_context_current()
            model, timing_cache = network._parser()._model, config._timing_cache()._content
            is_int8 = any(node.op_type == "QuantizeLinear" for node in model.graph.node)
            error_message = "Cuda Runtime (out of memory)" if state.out_of_memory else None
            if is_int8 and major < 11 and "INT8" not in config._flags:
                error_message = "Int8 precision has been set for a layer, but is not configured"
            if error_message:
                self._logger.log(ILogger.WARNING, "irrelevant warning")
                self._logger.log(ILogger.ERROR, error_message)
                return None
            state.builds.append(
                SimpleNamespace(
                    flags=config._flags,
                    workspace=config._workspace,
                    cached_build_count=timing_cache["builds"],
                    tactic_sources={
                        source.name
                        for source in TacticSource
                        if config._tactic_sources >> source & 1
                    },
                )
            )
            timing_cache["builds"] += 1
            header = {
                "device": get_device_identity(),
                "layers": _describe_layers(model, config._flags),
            }
            if config.profiling_verbosity is not ProfilingVerbosity.DETAILED:
                header["layers"] = [layer["Name"] for layer in header["layers"]]
            return memoryview(json.dumps(header).encode() + b"\n" + model.SerializeToString())

    class Runtime:
        def __init__(self, logger):
            self._logger = logger

        def deserialize_cuda_engine(self, serialized_engine):
            driver.assert_context_current()
            header, _, model = bytes(serialized_engine).partition(b"\n")
            header, key = (
                json.loads(header),
                _compute_digest(model),
            )  # a corrupt plan also crashes TensorRT
            if header["device"] != get_device_identity():
                self._logger.log(ILogger.ERROR, "The engine plan file is not compatible")
                return None
            if key not in _SESSIONS:
                fp16_model = simulate_fp16(onnx.load_from_string(model))
                _SESSIONS[key] = open_session(
                    fp16_model.SerializeToString(), create_unoptimized_session_options()
                )
            return ICudaEngine(self, key, header["layers"])

    class EngineInspector:
        def __init__(self, layers):
            self._layers = layers

        def get_engine_information(self, format):
            return json.dumps({"Layers": self._layers})

    class ICudaEngine:
        def __init__(self, runtime, key, layers):
            self._runtime, self._key, self._layers = weakref.ref(runtime), key, layers
            self._inputs, self._outputs = _SESSIONS[key].get_inputs(), _SESSIONS[key].get_outputs()
            self._tensors = {tensor.name: tensor for tensor in self._outputs + self._inputs}

        @property
        def num_io_tensors(self):
            return len(self._tensors)

        def get_tensor_name(self, index):
            return list(self._tensors)[index]

        def get_tensor_shape(self, name):
            return iter(self._tensors[name].shape)

        def get_tensor_dtype(self, name):
            return DataType[_TYPES[self._tensors[name].type][0]]

        def create_engine_inspector(self):
            return EngineInspector(self._layers)

        def create_execution_context(self):
            driver.assert_context_current()
            return IExecutionContext(self)

    class IExecutionContext:
        def __init__(self, engine):
            self._engine, self._addresses, self._has_run = weakref.ref(engine), {}, False

        def set_tensor_address(self, name, memory):
            assert type(memory) is int
            self._addresses[name] = memory
            return name in self._engine()._tensors and memory % 256 == 0

        def _get_span(self, tensor):
            size = math.prod(tensor.shape) * np.dtype(_TYPES[tensor.type][1]).itemsize
            return self._addresses[tensor.name], size

        def _map_tensor(self, tensor):
            raw = driver.map_memory(*self._get_span(tensor))
            return raw.view(_TYPES[tensor.type][1]).reshape(tensor.shape)

        def _run_inference(self):
            engine = self._engine()
            assert engine._runtime() is not None, "the runtime must outlive its engine"
            feed = {tensor.name: self._map_tensor(tensor) for tensor in engine._inputs}
            for tensor, value in zip(engine._outputs, _run_session(engine._key, feed)):
                self._map_tensor(tensor)[...] = (
                    state.transform_output(tensor.name, value) if state.transform_output else value
                )

        def execute_async_v3(self, stream_handle):
            assert self._has_run or not driver.is_capturing(stream_handle), "run before capturing"
            tensors = self._engine()._tensors
            if self._addresses.keys() != tensors.keys():
                return False
            self._has_run = True
            driver.launch_kernel(
                stream_handle, self._run_inference, list(map(self._get_span, tensors.values()))
            )
            return True

    memory_property = "device_memory_size" if major < 10 else "device_memory_size_v2"
    setattr(ICudaEngine, memory_property, property(lambda engine: 1 << 20))
    classes = {name: value for name, value in locals().items() if isinstance(value, type)}
    spec = ModuleSpec("tensorrt", None)  # PyTorch calls find_spec on this name
    return SimpleNamespace(__version__=version, __spec__=spec, **classes), state
