"""Runs `make test-gpu` on the fake GPU."""

import json
import os
import subprocess
import sys

import pytest
from helpers import ROOT


@pytest.fixture
def gpu_report(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return __import__("gpu_report")


def run_acceptance(output_directory, models, options):
    environment = {
        **os.environ,
        "PYTHONPATH": str(ROOT / "tests" / "fake_site"),
        "PYTEST_ADDOPTS": "-k 'not match_real'",  # those tests need the real libraries
    }
    variables = {
        "PYTHON": sys.executable,
        "MODELS": models,
        "OPTIONS": f"--out {output_directory} --frames 8 --jobs 2 {options}",
    }
    command = ["make", "test-gpu", *(f"{name}={value}" for name, value in variables.items())]
    status = subprocess.run(command, cwd=ROOT, env=environment).returncode
    report = json.loads((output_directory / "report.json").read_text())
    return status, report, (output_directory / "report.md").read_text()


def test_acceptance_runs_every_step_despite_missing_model(sequence_directory, tmp_path):
    options = (
        f"--data {sequence_directory} --starts 2 --torch-python {sys.executable} --torch-device cpu"
    )
    status, report, markdown = run_acceptance(tmp_path, "missing lite", options)
    assert status != 0 and list(report["failures"]) == ["open missing"]
    for step in ("build", "verify", "bench", "score"):
        assert {f"{step} lite fp16", f"{step} lite int8"} <= report["steps"].keys()
    for expected in ("Fake GPU", "No model 'missing'", "| lite | plain-fp16 |", "| lite | eager |"):
        assert expected in markdown
    assert " passed" in report["steps"]["tests"]["output"]


@pytest.mark.parametrize(("int8_auc", "expected"), [(0.695, []), (0.685, ["AUC lite int8"])])
def test_report_fails_on_auc_loss(gpu_report, int8_auc, expected):
    steps = {
        f"score lite {precision}": {"data": {"lite": {"AUC": 0.0, "AUC of 6 starts": auc}}}
        for precision, auc in (("fp32", 0.7), ("fp16", 0.7), ("int8", int8_auc))
    }
    report = {"models": ["lite"], "steps": {**steps, "tests": {}}}
    assert list(gpu_report.find_failures(report)) == expected


def test_report_escapes_markdown(gpu_report):
    assert gpu_report.format_cell("a|<b>\n*c*") == r"a\|\<b\> \*c\*"
