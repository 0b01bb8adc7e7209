"""The doctor command."""

import sys
from types import ModuleType

from edge_tracker.diagnostics import doctor


def get_diagnostic_results():
    return {result.component: result for result in doctor.run_diagnostics()}


def test_doctor_reports_jetson_versions_and_errors(install_gpu, jetson, monkeypatch, cli):
    install_gpu()
    monkeypatch.setattr("cv2.getBuildInformation", lambda: "GStreamer:    YES (1.16.3)")
    # The test must not depend on whether libusb is installed.
    monkeypatch.setitem(sys.modules, "pyrealsense2", ModuleType("pyrealsense2"))
    assert cli("doctor").status == 0
    assert get_diagnostic_results()["JetPack"].detail == "5 (L4T 35.4.1), power mode MODE_20W_6CORE"
    assert get_diagnostic_results()["CUDA"].detail == "11.4 on Xavier, capability 7.2"
    monkeypatch.setattr("cv2.getBuildInformation", lambda: "GStreamer:    NO")
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    (jetson / "etc/nv_tegra_release").write_text("# R32 (release), REVISION: 7.1,")
    results = get_diagnostic_results()
    assert cli("doctor").status == 1
    for component, hint in (
        ("OpenCV", "pip uninstall"),
        ("TensorRT", "--runtime nvidia"),
        ("JetPack", "Flash"),
    ):
        assert results[component].status == "fault" and hint in results[component].detail


def test_doctor_survives_onnxruntime_abort(aborting_onnxruntime):
    result = get_diagnostic_results()["ONNX Runtime"]
    assert result.status == "absent" and "cores 2-5 are offline" in result.detail


def test_doctor_reports_unusable_serial_ports(jetson, monkeypatch):
    for directory in ("dev", "proc/812"):
        (jetson / directory).mkdir()
    for index in (0, 1, 4):
        (jetson / f"dev/ttyTHS{index}").touch()
    (jetson / "proc/812/cmdline").write_text("\0".join(["/sbin/getty", "-L", "115200", "ttyTHS0"]))
    monkeypatch.setattr("os.access", lambda path, mode: path.name != "ttyTHS1")
    results = get_diagnostic_results()
    assert "disable --now nvgetty" in results["/dev/ttyTHS0"].detail
    assert "dialout" in results["/dev/ttyTHS1"].detail
    assert [results[f"/dev/ttyTHS{index}"].status for index in (0, 1, 4)] == [
        "absent",
        "absent",
        "ok",
    ]


def test_doctor_reports_conflicting_packages(tmp_path, monkeypatch):
    assert "ONNX Runtime wheels" not in get_diagnostic_results()
    (tmp_path / "onnxruntime_gpu-1.0.dist-info").mkdir()
    (tmp_path / "onnxruntime_gpu-1.0.dist-info" / "METADATA").write_text(
        "Name: onnxruntime-gpu\nVersion: 1.0\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert (
        "pip uninstall onnxruntime onnxruntime-gpu"
        in get_diagnostic_results()["ONNX Runtime wheels"].detail
    )
