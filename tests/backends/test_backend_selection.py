"""Selection of a backend and a precision."""

import sys

import pytest

from edge_tracker import BackendError, Tracker
from edge_tracker.backends import validation_records
from edge_tracker.backends.tensorrt.builder import build_engines
from edge_tracker.bundle.registry import open_bundle

LITE = open_bundle("lite")


def test_auto_selects_fastest_validated_variant(gpu):
    def get_selected_variant(**options):
        with Tracker("lite", **options) as tracker:
            return tracker.backend, tracker.precision

    build_engines(LITE, "int8")
    for backend, precision, seconds in (
        ("tensorrt", "fp16", 2),
        ("tensorrt", "int8", 1),
        ("onnxruntime", "int8", 3),
    ):
        validation_records.save_validation_record(LITE, backend, precision, seconds, passed=True)
    assert get_selected_variant() == ("tensorrt", "int8")
    assert get_selected_variant(backend="onnxruntime") == ("onnxruntime", "int8")
    validation_records.save_validation_record(LITE, "tensorrt", "int8", 1, passed=False)
    assert get_selected_variant() == ("tensorrt", "fp16")
    assert get_selected_variant(backend="tensorrt", precision="int8") == ("tensorrt", "int8")
    gpu.engine_path.unlink()
    assert get_selected_variant() == ("onnxruntime", "int8")


def test_auto_has_no_cpu_fallback_on_jetson(install_gpu, jetson):
    install_gpu()
    validation_records.save_validation_record(LITE, "onnxruntime", "fp32", 1e-9, passed=True)
    for precision in ("auto", "fp32"):
        with pytest.raises(BackendError, match="edge-tracker build"):
            Tracker("lite", precision=precision)
    with Tracker("lite", "onnxruntime") as tracker:
        assert tracker.backend == "onnxruntime"


def test_tracker_raises_instead_of_aborting(aborting_onnxruntime, monkeypatch):
    monkeypatch.delitem(sys.modules, "onnxruntime", raising=False)
    with pytest.raises(BackendError, match="cores 2-5 are offline"):
        Tracker("lite", "onnxruntime")
