"""MAVLink addresses and transports, tested on loopback and a pseudoterminal."""

import os
import select
import socket
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from helpers import find_free_port, wait_until
from pymavlink.dialects.v20 import common as mav

from edge_tracker import LinkError
from edge_tracker.links.mavlink import TrackingCamera
from edge_tracker.links.transports import MAX_TCP_CLIENTS


def assert_command_is_acknowledged(descriptor):
    station = mav.MAVLink(SimpleNamespace(write=lambda data: os.write(descriptor, data)), 255, 190)
    station.command_long_send(1, 100, mav.MAV_CMD_CAMERA_STOP_TRACKING, *[0] * 8)

    def read_acknowledgments():
        data = os.read(descriptor, 4096) if select.select([descriptor], [], [], 1)[0] else b""
        messages = station.parse_buffer(data) or []
        return [message for message in messages if message.get_type() == "COMMAND_ACK"]

    assert wait_until(read_acknowledgments)[0].result == mav.MAV_RESULT_ACCEPTED


@pytest.mark.parametrize(
    "url", ["127.0.0.1:14550", "udpin:127.0.0.1:99999", sys.executable, "/dev/ttyNONE,9600"]
)
def test_connection_rejects_invalid_address(tracker, url):
    with pytest.raises(LinkError, match="Use "):
        TrackingCamera(tracker, url)


@pytest.mark.parametrize("transport", ["serial", "tcpin", "tcp", "udpin"])
def test_transport_delivers_command_and_acknowledgment(tracker, transport):
    socket_type = socket.SOCK_DGRAM if transport == "udpin" else socket.SOCK_STREAM
    port = find_free_port(socket_type)
    with ExitStack() as stack:
        url = f"{transport}:127.0.0.1:{port}"
        if transport == "serial":
            descriptor, device = os.openpty()
            stack.callback(os.close, descriptor)
            stack.callback(os.close, device)
            url = f"{os.ttyname(device)},115200"
        elif transport == "tcp":
            server = stack.enter_context(socket.create_server(("127.0.0.1", port)))
        stack.enter_context(TrackingCamera(tracker, url))
        if transport == "tcp":
            descriptor = stack.enter_context(server.accept()[0]).fileno()
        elif transport != "serial":
            client = stack.enter_context(socket.socket(type=socket_type))
            client.connect(("127.0.0.1", port))
            descriptor = client.fileno()
        assert_command_is_acknowledged(descriptor)


def test_tcp_client_waits_for_peer_and_reconnects(tracker):
    port = find_free_port(socket.SOCK_STREAM)
    with TrackingCamera(tracker, f"tcp:127.0.0.1:{port}"):
        for _ in range(2):
            with socket.create_server(("127.0.0.1", port)) as server:
                server.settimeout(30)
                with server.accept()[0] as connection:
                    assert_command_is_acknowledged(connection.fileno())


def test_tcp_server_serves_new_client_while_dead_ones_linger(tracker):
    address = "127.0.0.1", find_free_port(socket.SOCK_STREAM)
    with TrackingCamera(tracker, "tcpin:{}:{}".format(*address)), ExitStack() as stack:
        for _ in range(MAX_TCP_CLIENTS + 2):
            client = stack.enter_context(socket.create_connection(address))
            assert_command_is_acknowledged(client.fileno())
            client.send(b"\xfd\xff\x00")  # the start of a message that never ends


def test_serial_port_is_reopened_after_it_disappears(tracker, tmp_path):
    link = tmp_path / "ttyUSB0"
    with ExitStack() as stack:
        for is_first in (True, False):
            descriptor, device = os.openpty()
            link.symlink_to(os.ttyname(device))
            if is_first:
                stack.enter_context(TrackingCamera(tracker, f"{link},115200"))
            assert select.select([descriptor], [], [], 30)[0]
            assert_command_is_acknowledged(descriptor)
            link.unlink()
            os.close(descriptor)
            os.close(device)
