"""System information from procfs, sysfs and JetPack's files. Unreadable values are None."""

from __future__ import annotations

import platform
import re
from pathlib import Path

ROOT = Path("/")
_JETPACK_BY_L4T = {32: 4, 34: 5, 35: 5, 36: 6, 38: 7, 39: 7}
# AGX Orin also measures this rail, whose power is included in another rail.
_SUB_RAILS = ("VDDQ_VDD2_1V8AO",)


def _read_text(path: Path) -> str:
    try:
        with path.open("rb", buffering=0) as file:  # `read` returns None for a suspended sensor.
            return (file.read(1 << 16) or b"").decode(errors="replace").strip("\0\n ")
    except OSError:
        return ""


def _read_number(path: Path) -> float | None:
    text = _read_text(path)
    return float(text) if re.fullmatch(r"-?\d+", text) else None


def _search_file(pattern: str, path: str) -> str | None:
    match = re.search(pattern, _read_text(ROOT / path))
    return match[1] if match else None


def is_jetson() -> bool:
    """Checks the kernel release too, since a container has no access to the device tree."""
    return "tegra" in platform.release() or (ROOT / "etc/nv_tegra_release").exists()


def get_device_name() -> str:
    """Return the device tree's model name, or else the CPU's model name."""
    return (
        _read_text(ROOT / "proc/device-tree/model")
        or _search_file(r"model name\s*: (.+)", "proc/cpuinfo")
        or platform.processor()
        or platform.machine()
    )


def get_l4t_version() -> str | None:
    match = re.search(r"R(\d+) .*REVISION: ([\d.]+)", _read_text(ROOT / "etc/nv_tegra_release"))
    return f"{match[1]}.{match[2]}" if match else None


def get_jetpack_series() -> int | None:
    version = get_l4t_version()
    return _JETPACK_BY_L4T.get(int(version.split(".")[0])) if version else None


def get_offline_cores() -> str:
    """Return index ranges such as "2-5", or an empty string."""
    return _read_text(ROOT / "sys/devices/system/cpu/offline")


def find_serial_consoles() -> list[str]:
    """Return the Tegra UARTs, such as "ttyTHS0", on which a login console is running."""
    commands = (_read_text(path) for path in ROOT.glob("proc/[0-9]*/cmdline"))
    matches = (re.match(r"[^\0]*getty\0.*\b(ttyTHS\d+)", command) for command in commands)
    return sorted({match[1] for match in matches if match})


def get_power_mode() -> str | None:
    mode = _search_file(r"pmode:0*(\d+)", "var/lib/nvpmodel/status")
    return mode and (
        _search_file(rf"POWER_MODEL ID={mode} NAME=(\S+)", "etc/nvpmodel.conf") or mode
    )


def _read_maximum(paths: list[Path], divisor: float) -> float | None:
    values = map(_read_number, paths)
    return max((value / divisor for value in values if value is not None), default=None)


def read_cpu_megahertz() -> float | None:
    return _read_maximum(
        list(ROOT.glob("sys/devices/system/cpu/cpu*/cpufreq/scaling_cur_freq")), 1e3
    )


def read_gpu_megahertz() -> float | None:
    paths = ROOT.glob("sys/class/devfreq/*/cur_freq")
    gpu_paths = [path for path in paths if re.search("gv11b|ga10b|gpu", path.parent.name)]
    return _read_maximum(gpu_paths, 1e6)


def read_temperature_celsius() -> float | None:
    """Return the maximum over the CPU and GPU thermal zones. Some others report a constant."""
    zones = ROOT.glob("sys/class/thermal/thermal_zone*")
    processor_zones = [
        zone for zone in zones if re.match("cpu|gpu", _read_text(zone / "type"), re.IGNORECASE)
    ]
    return _read_maximum([zone / "temp" for zone in processor_zones], 1e3)


def read_power_watts() -> float | None:
    """Return the module's input power if it is measured (NX), or else the sum of rails (AGX)."""
    rail_watts = {}
    for label_path in ROOT.glob("sys/bus/i2c/drivers/ina3221/*/hwmon/hwmon*/in[123]_label"):
        channel = label_path.name[2]
        millivolts = _read_number(label_path.with_name(f"in{channel}_input"))
        milliamps = _read_number(label_path.with_name(f"curr{channel}_input"))
        if (
            millivolts is not None
            and milliamps is not None
            and _read_text(label_path) not in _SUB_RAILS
        ):
            rail_watts[_read_text(label_path)] = millivolts * milliamps / 1e6
    return rail_watts.get("VDD_IN", sum(rail_watts.values())) if rail_watts else None
