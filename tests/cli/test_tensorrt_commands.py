"""The commands that use TensorRT, on the fake GPU."""

import json
import sys
from runpy import run_path

import pytest
from fake_tensorrt import VERSIONS
from helpers import (
    ROOT,
    assert_one_line_error,
    get_row_boxes,
    read_rows,
    write_sequence,
)

from edge_tracker.geometry.box import compute_iou
from edge_tracker.sources.synthetic import SyntheticSequence

TENSORRT_OPTIONS = ["--backend", "tensorrt"]


@pytest.mark.parametrize("version", VERSIONS)
def test_commands_build_verify_bench_and_track(install_gpu, version, bundle, cli, tmp_path):
    fake_gpu, sequence = install_gpu(version), SyntheticSequence(5, depth=True)
    sequence_directory = write_sequence(tmp_path / "sequence", sequence, video=False)
    assert cli("build", bundle.label).out.count("validated") == 2
    fp16, _, int8, _ = (build.flags - {"TF32"} for build in fake_gpu.trt.builds)
    assert (fp16, int8) == (
        (set(), set()) if version.startswith("11") else ({"FP16"}, {"FP16", "INT8"})
    )
    assert {build.workspace for build in fake_gpu.trt.builds} == {1 << 30}
    assert [build.cached_build_count for build in fake_gpu.trt.builds] == [0, 1, 2, 3]
    assert (
        cli("verify", bundle.label, *TENSORRT_OPTIONS, "--data", sequence_directory).out.count(
            "pass"
        )
        == 2
    )
    for precision in ("fp16", "int8"):
        variant_options = [*TENSORRT_OPTIONS, "--precision", precision]
        bench_options = ["--frames", 2, "--warm-up", 0, "--json", tmp_path / "b.json"]
        cli("bench", bundle.label, *variant_options, *bench_options)
        metrics = json.loads((tmp_path / "b.json").read_text())["models"][bundle.label]
        assert metrics["cuda_graph"] and metrics["precision"] == precision
        assert list(metrics["stage_ms"])[:5] == ["crop", "upload", "network", "download", "window"]
        cli(
            "track",
            sequence_directory,
            "--model",
            bundle.label,
            *variant_options,
            "--out",
            tmp_path / "a.csv",
        )
        assert (
            compute_iou(
                get_row_boxes(read_rows(tmp_path / "a.csv")), sequence.compute_boxes()
            ).mean()
            > 0.65
        )


@pytest.mark.parametrize("missing_dependency", ["tensorrt", "pycuda.driver", "GPU", "8.5"])
def test_commands_report_missing_dependency(
    install_gpu, monkeypatch, cli, sequence_directory, missing_dependency
):
    install_gpu("8.2.1" if missing_dependency == "8.5" else "10.3.0").driver.has_gpu = (
        missing_dependency != "GPU"
    )
    if missing_dependency in sys.modules:
        monkeypatch.setitem(sys.modules, missing_dependency, None)
    assert_one_line_error(cli("build", "lite"), missing_dependency)
    for command in (["verify", "lite"], ["bench", "lite"], ["track", sequence_directory]):
        assert_one_line_error(cli(*command, *TENSORRT_OPTIONS), missing_dependency)


def test_build_engines_script_builds_and_verifies(install_gpu, capsys, sequence_directory):
    install_gpu()
    with pytest.raises(SystemExit) as exit_info:
        run_path(str(ROOT / "engines" / "build_engines.py"))["main"](
            ["lite", "--data", sequence_directory]
        )
    assert exit_info.value.code == 0
    assert capsys.readouterr().out.count("pass") == 2
