"""The verify command, on the fake GPU."""

from edge_tracker import Tracker
from edge_tracker.backends.reference_check import compare_reference_outputs
from edge_tracker.backends.selection import open_backend
from edge_tracker.backends.tensorrt.builder import build_engines
from edge_tracker.bundle.reference import load_reference_samples
from edge_tracker.bundle.registry import open_bundle

LITE = open_bundle("lite")


def test_verify_detects_error_outside_reference_samples(install_gpu, cli, jetson):
    gpu = install_gpu()
    build_engines(LITE, "fp16")
    build_engines(LITE, "int8")
    backend, reference_outputs = open_backend(LITE, "tensorrt", "fp16"), set()
    gpu.trt.transform_output = lambda name, value: reference_outputs.add(value.tobytes()) or value
    compare_reference_outputs(backend, load_reference_samples(LITE))
    backend.close()
    gpu.trt.transform_output = lambda name, value: (
        value + 20 * (name == "boxes" and value.tobytes() not in reference_outputs)
    )
    outcome = cli("verify", "lite", "--precision", "fp16", "--frames", 12)
    assert outcome.status == 1 and "FAIL" in outcome.out
    gpu.trt.transform_output = None
    assert build_engines(LITE, "fp16").was_cached
    with Tracker("lite") as tracker:
        assert (tracker.backend, tracker.precision) == ("tensorrt", "int8")


def test_verify_works_without_onnxruntime(install_gpu, aborting_onnxruntime, cli):
    fake_gpu = install_gpu()
    cli("build", "lite", "--precision", "fp16")
    outcome = cli("verify", "lite", "--frames", 8)
    assert outcome.status == 0 and "pass" in outcome.out
    assert "FP32 TensorRT engine" in outcome.err
    assert [build.flags for build in fake_gpu.trt.builds[2:]] == [set(), set()]
