"""The bench command."""

import json

import pytest


def test_bench_measures_onnxruntime(cli, tmp_path):
    outcome = cli(
        "bench", "lite", "--backend", "onnxruntime", "--frames", 20, "--json", tmp_path / "a.json"
    )
    metrics = json.loads((tmp_path / "a.json").read_text())["models"]["lite"]
    assert list(metrics["stage_ms"]) == ["crop", "network", "window", "template"]
    assert 0 < metrics["median_ms"] <= metrics["p99_ms"]
    assert metrics["fps"] > 0 and metrics["peak_memory_mb"] > 10
    assert "30.5 FPS for BFTrans" in outcome.out


def test_bench_reports_power_on_jetson(cli, jetson, tmp_path):
    cli("bench", "--backend", "onnxruntime", "--frames", 5, "--json", tmp_path / "a.json")
    metrics = json.loads((tmp_path / "a.json").read_text())["models"]["lite"]
    assert metrics["machine"] == "NVIDIA Jetson Xavier NX Developer Kit"
    assert metrics["power"] == pytest.approx(
        {
            "mode": "MODE_20W_6CORE",
            "cpu_mhz": 1420.8,
            "gpu_mhz": 1109.25,
            "celsius": 41.5,
            "watts": 10,
            "joules_per_frame": 10 / metrics["fps"],
        }
    )
