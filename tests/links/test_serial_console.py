"""MAVLink on a serial port that has a login console."""

from helpers import assert_one_line_error

from edge_tracker.utils import system_info


def test_mavlink_rejects_port_with_login_console(monkeypatch, cli, sequence_directory):
    monkeypatch.setattr(system_info, "find_serial_consoles", lambda: ["null"])
    assert_one_line_error(
        cli("mavlink", sequence_directory, "--connect", "/dev/null,57600"), "nvgetty"
    )
