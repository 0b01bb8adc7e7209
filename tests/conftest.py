import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import write_sequence
from hypothesis import settings

from edge_tracker import BackendError, Tracker
from edge_tracker.backends import validation_records
from edge_tracker.backends.tensorrt.builder import build_engines
from edge_tracker.backends.tensorrt.cuda_context import get_cuda_context
from edge_tracker.bundle.registry import open_bundle
from edge_tracker.cli.main import run_command
from edge_tracker.pretrained import MODEL_NAMES
from edge_tracker.sources import gstreamer
from edge_tracker.sources.synthetic import SyntheticSequence
from edge_tracker.utils import system_info

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """`make test-gpu` names a cache that has its engines already."""
    directory = os.environ.get("EDGE_TRACKER_TEST_CACHE") or tmp_path_factory.mktemp("cache")
    os.environ["EDGE_TRACKER_CACHE"] = str(directory)
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture
def real_gpu():
    try:
        return get_cuda_context()
    except BackendError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def shared():
    def find_path(relative_path):
        if not (SHARED / relative_path).exists():
            pytest.skip(f"../shared/{relative_path} is absent")
        return SHARED / relative_path

    return find_path


@pytest.fixture(scope="session", params=MODEL_NAMES)
def bundle(request, private_cache):
    """Each pretrained model. emt and bftrans are exported on first use."""
    return open_bundle(request.param)


@pytest.fixture(scope="session")
def synthetic_sequence():
    sequence = SyntheticSequence(24, depth=True)
    return SimpleNamespace(frames=list(sequence), boxes=sequence.compute_boxes())


@pytest.fixture(scope="session")
def sequence_directory(tmp_path_factory):
    return write_sequence(tmp_path_factory.mktemp("sequences") / "flight", SyntheticSequence(24))


@pytest.fixture
def lite_copy(tmp_path):
    return Path(shutil.copytree(open_bundle("lite").directory, tmp_path / "bundle"))


@pytest.fixture
def tracker():
    with Tracker("lite", "onnxruntime") as lite_tracker:
        yield lite_tracker


@pytest.fixture
def cli(capsys):
    def call_cli(*arguments):
        capsys.readouterr()
        status = run_command([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return SimpleNamespace(status=status, out=captured.out, err=captured.err)

    return call_cli


@pytest.fixture
def install_gpu(monkeypatch, tmp_path):
    """Replaces TensorRT, pycuda and cuda-python with fakes, and empties the engine cache."""
    from fake_cuda import FakeDriver
    from fake_tensorrt import create_fake_tensorrt

    bundles = Path(os.environ["EDGE_TRACKER_CACHE"], "bundles")
    bundles.mkdir(parents=True, exist_ok=True)
    (tmp_path / "cache").mkdir()
    (tmp_path / "cache" / "bundles").symlink_to(bundles)
    monkeypatch.setenv("EDGE_TRACKER_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(validation_records, "WARM_UP_SECONDS", 0)
    monkeypatch.setattr(validation_records, "TIMING_SECONDS", 0)
    drivers = []

    def install_version(version="8.5.2.2"):
        driver = FakeDriver()
        trt, state = create_fake_tensorrt(version, driver)
        modules = {"tensorrt": trt, "pycuda.driver": driver.create_pycuda_module()}
        modules["cuda.cuda" if version.startswith("8") else "cuda.bindings.driver"] = (
            driver.create_cuda_python_module(is_recent=version.startswith("11"))
        )
        for name in ("cuda.cuda", "cuda.bindings.driver", *modules):
            monkeypatch.setitem(sys.modules, name, modules.get(name))
        get_cuda_context.cache_clear()
        drivers.append(driver)
        return SimpleNamespace(driver=driver, trt=state, cache=tmp_path / "cache")

    yield install_version
    get_cuda_context.cache_clear()
    for driver in drivers:
        assert not any(driver.stacks.values()), "a context was left pushed"
        assert not driver.memory and not driver.live_graph_count, "GPU memory leaked"


@pytest.fixture
def gpu(install_gpu):
    """A fake GPU with TensorRT 8.5, and cached FP16 engines for lite."""
    fake_gpu = install_gpu()
    fake_gpu.engine_path = build_engines(open_bundle("lite"), "fp16").path
    return fake_gpu


@pytest.fixture
def jetson(monkeypatch, tmp_path):
    """A Xavier NX's files, as JetPack 5 lays them out."""
    hwmon = "sys/bus/i2c/drivers/ina3221/7-0040/hwmon/hwmon5"
    files = {
        "etc/nv_tegra_release": "# R35 (release), REVISION: 4.1, GCID: 33958178, BOARD: t186ref",
        "etc/nvpmodel.conf": "< POWER_MODEL ID=0 NAME=MODE_15W_2CORE >\n"
        "< POWER_MODEL ID=8 NAME=MODE_20W_6CORE >",
        "var/lib/nvpmodel/status": "pmode:0008 fmode:quiet",
        "proc/device-tree/model": "NVIDIA Jetson Xavier NX Developer Kit\0",
        "sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq": "1420800",
        "sys/class/devfreq/17000000.gv11b/cur_freq": "1109250000",
        "sys/class/thermal/thermal_zone0/type": "GPU-therm",
        "sys/class/thermal/thermal_zone0/temp": "41500",
        "sys/class/thermal/thermal_zone1/type": "PMIC-Die",
        "sys/class/thermal/thermal_zone1/temp": "100000",
        **{f"{hwmon}/in{n}_label": name for n, name in ((1, "VDD_IN"), (2, "VDD_CPU_GPU_CV"))},
        **{f"{hwmon}/in{n}_input": "5000" for n in (1, 2)},
        **{f"{hwmon}/curr{n}_input": milliamps for n, milliamps in ((1, "2000"), (2, "900"))},
    }
    for name, content in files.items():
        (tmp_path / "root" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "root" / name).write_text(content + "\n")
    monkeypatch.setattr(system_info, "ROOT", tmp_path / "root")
    return tmp_path / "root"


@pytest.fixture
def hardware_decoder(jetson, monkeypatch):
    """A Jetson's GStreamer pipelines, with a software element instead of NVIDIA's."""
    if not gstreamer.has_gstreamer():
        pytest.skip("this OpenCV has no GStreamer")
    monkeypatch.setattr(gstreamer, "HARDWARE_CONVERTER", "videoconvert")


@pytest.fixture
def aborting_onnxruntime(jetson, monkeypatch, tmp_path):
    """Offline cores, and an ONNX Runtime that aborts any subprocess that imports it."""
    (jetson / "sys/devices/system/cpu/offline").write_text("2-5\n")
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "onnxruntime.py").write_text("import os; os.kill(os.getpid(), 9)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
