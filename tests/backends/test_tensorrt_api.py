"""Checks the fakes, and thereby every name that the package calls, against the real libraries."""

import inspect
import json
import re

import numpy as np
import pytest
from fake_cuda import FakeDriver
from helpers import ROOT

from edge_tracker.backends.tensorrt.backend import get_numpy_dtype
from edge_tracker.backends.tensorrt.cuda_context import _create_error_logger
from edge_tracker.backends.tensorrt.cuda_graph import find_driver

API_LISTING_NAMES = {"8.5.2.2": "8.5.2", "10.3.0": "10.3", "11.4.0.106": "11.4"}
# Used only on the versions that have them.
REMOVED_IN_VERSION_11 = {"NetworkDefinitionCreationFlag.EXPLICIT_BATCH"}


def list_public_names(namespace):
    return [
        name
        for name in getattr(namespace, "__members__", vars(namespace))
        if not name.startswith("_")
    ]


@pytest.mark.parametrize("version", API_LISTING_NAMES)
def test_fake_and_package_use_only_existing_names(shared, version):
    from fake_tensorrt import create_fake_tensorrt

    real = json.loads(
        shared(f"reference/tensorrt-api/{API_LISTING_NAMES[version]}.json").read_text()
    )
    fake, _ = create_fake_tensorrt(version, FakeDriver())
    assert real["__version__"] == version
    for class_name in list_public_names(fake):
        fake_class = getattr(fake, class_name)
        assert class_name in real
        for name in list_public_names(fake_class):
            signature, member = real[f"{class_name}.{name}"], getattr(fake_class, name)
            assert isinstance(member, property) == signature.startswith("property")
            if inspect.isfunction(member):
                parameters = list(inspect.signature(member).parameters)
                assert re.findall(r"[(, ](\w+): ", signature)[: len(parameters)] == parameters
    sources = "".join(path.read_text() for path in (ROOT / "edge_tracker").rglob("*.py"))
    used_names = set(re.findall(r"\btrt\.([A-Z]\w*(?:\.[A-Z]\w*)?)", sources))
    assert len(used_names) > 8
    assert used_names - set(real) == (REMOVED_IN_VERSION_11 if version.startswith("11") else set())


@pytest.mark.gpu
def test_dtypes_and_logger_match_real_tensorrt():
    trt = pytest.importorskip("tensorrt", exc_type=ImportError)
    assert get_numpy_dtype(trt, trt.DataType.FLOAT) is np.float32
    assert get_numpy_dtype(trt, trt.DataType.UINT8) is np.uint8
    assert get_numpy_dtype(trt, trt.DataType.HALF) is None
    errors = []
    logger = _create_error_logger(trt, errors)
    logger.log(trt.ILogger.WARNING, "ignored")
    trt.ILogger.log(logger, trt.ILogger.ERROR, "recorded")  # through C++, as TensorRT calls it
    assert errors == ["recorded"]


@pytest.mark.gpu
def test_fake_names_match_real_pycuda():
    real = pytest.importorskip("pycuda.driver", exc_type=ImportError)
    fake = FakeDriver().create_pycuda_module()
    members = {
        "Device": list_public_names(fake.Device(0)),
        "Context": [*list_public_names(fake.Context), "push", "__eq__"],
        "Stream": ["handle", "synchronize"],
        "DeviceAllocation": ["free", "__int__"],
    }
    assert [name for name in list_public_names(fake) if not hasattr(real, name)] == []
    for class_name, names in members.items():
        assert set(names) - set(vars(getattr(real, class_name))) == set()


@pytest.mark.gpu
def test_fake_names_match_real_cuda_python():
    real = find_driver()
    if real is None:
        pytest.skip("cuda-python is not installed")
    is_recent = not hasattr(real, "cuGraphInstantiateWithFlags")
    fake = FakeDriver().create_cuda_python_module(is_recent)
    if is_recent:
        assert real.cuGraphInstantiate.__doc__.splitlines()[0].endswith(" flags)")
    assert [name for name in list_public_names(fake) if not hasattr(real, name)] == []
    assert real.CUresult.CUDA_SUCCESS == 0
    assert real.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL == 1
    assert int(real.CUstream(1234)) == 1234
