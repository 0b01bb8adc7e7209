"""Building, validating and caching engines, on the fake GPU."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import (
    assert_one_line_error,
)

from edge_tracker import BackendError, Tracker
from edge_tracker.backends.tensorrt.builder import build_engines
from edge_tracker.backends.tensorrt.cuda_context import get_cuda_context
from edge_tracker.bundle.registry import open_bundle

LITE = open_bundle("lite")


def test_tracker_raises_instead_of_building(install_gpu):
    fake_gpu = install_gpu()
    with pytest.raises(BackendError, match="edge-tracker build lite --precision fp16"):
        Tracker("lite", "tensorrt")
    assert fake_gpu.trt.builds == []


def test_concurrent_builds_share_cached_engines(install_gpu):
    fake_gpu = install_gpu()
    get_cuda_context()
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(build_engines, [LITE] * 2, ["fp16"] * 2))
    assert sorted(result.was_cached for result in results) == [False, True]
    assert len(fake_gpu.trt.builds) == 2
    assert not build_engines(LITE, "fp16", workspace_mib=64).was_cached
    assert not build_engines(LITE, "fp16", force=True).was_cached


@pytest.mark.parametrize("corruption", ["truncated", "modified", "empty", "other precision"])
def test_corrupt_engine_is_rejected_and_rebuilt(gpu, corruption):
    content = gpu.engine_path.read_bytes()
    gpu.engine_path.write_bytes(
        {
            "truncated": content[:-30],
            "modified": content.replace(b'"layers"', b'"lasers"'),
            "empty": b"",
            "other precision": build_engines(LITE, "int8").path.read_bytes(),
        }[corruption]
    )
    (gpu.engine_path.parent / "timing.cache").write_bytes(b"truncated")
    with pytest.raises(BackendError, match=r"(corrupt|other graphs).*edge-tracker build"):
        Tracker("lite", "tensorrt", "fp16")
    assert not build_engines(LITE, "fp16").was_cached
    Tracker("lite", "tensorrt", "fp16").close()


@pytest.mark.parametrize("change", ["version", "device", "model"])
def test_engine_cache_misses_after_identity_change(gpu, install_gpu, change):
    changed_gpu = install_gpu("10.3.0" if change == "version" else "8.5.2.2")
    if change == "device":
        changed_gpu.driver.capability = (8, 7)
    with pytest.raises(BackendError, match="has no fp16 engine"):
        Tracker("bftrans" if change == "model" else "lite", "tensorrt", "fp16")


@pytest.mark.parametrize(
    "transform_output",
    [
        lambda name, value: value * 0.7 if name == "scores" else value,
        lambda name, value: value + 8 * (name == "boxes"),
        lambda name, value: value * 0 if name == "kernel" else value,
        lambda name, value: value * np.nan,
    ],
)
def test_engine_with_output_mismatch_is_not_cached_or_loaded(gpu, cli, transform_output):
    gpu.trt.transform_output = transform_output
    assert_one_line_error(
        cli("build", "lite", "--precision", "int8"), "do not match the reference outputs"
    )
    assert list(gpu.cache.rglob("*.engines")) == [gpu.engine_path]
    with pytest.raises(BackendError, match="do not match the reference outputs"):
        Tracker("lite", "tensorrt", "fp16")


def test_build_reports_tensorrt_errors(install_gpu, cli):
    fake_gpu = install_gpu()
    fake_gpu.trt.out_of_memory = True
    outcome = cli("build", "lite")
    assert_one_line_error(outcome, "out of memory", "--workspace")
    assert "irrelevant warning" not in outcome.err
    fake_gpu.trt.parser_errors = ["In node 3: " + "long " * 99 + "end", "In node 7: another"]
    assert_one_line_error(cli("build", "lite"), *fake_gpu.trt.parser_errors)


def test_build_reports_engines_and_disables_external_tactics(install_gpu, cli, tmp_path):
    fake_gpu = install_gpu()
    cli("build", "lite", "--json", tmp_path / "build.json")
    report = json.loads((tmp_path / "build.json").read_text())
    fp16, int8 = (report[precision]["engines"]["search"] for precision in ("fp16", "int8"))
    assert fp16["layer_precisions"] == {"fp16": fp16["layer_count"]}
    assert set(int8["layer_precisions"]) == {"fp16", "int8"}
    assert fp16["cuda_graph_node_count"] == 3  # the fake runs the network as one kernel
    assert report["fp16"]["build_seconds"] > 0
    for build in fake_gpu.trt.builds:
        assert build.tactic_sources == {"EDGE_MASK_CONVOLUTIONS", "JIT_CONVOLUTIONS"}


def test_builder_import_loads_no_inference_library():
    script = "import sys, edge_tracker.backends.tensorrt.builder; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"tensorrt", "pycuda", "onnxruntime"} & set(module_names)
