"""benchmarks/fps.py."""

import subprocess
import sys

from helpers import ROOT


def test_fps_script_benchmarks_each_precision(tmp_path):
    options = ["lite", "--backend", "onnxruntime", "--frames", "5", "--out", tmp_path]
    subprocess.run([sys.executable, ROOT / "benchmarks" / "fps.py", *options], check=True)
    assert sorted(path.stem for path in tmp_path.iterdir()) == [
        "lite-onnxruntime-fp32",
        "lite-onnxruntime-int8",
    ]
