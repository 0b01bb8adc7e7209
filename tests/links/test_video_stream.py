"""The RTSP stream and the service, with MAVSDK and ffmpeg as real clients on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from queue import SimpleQueue

import numpy as np
import pytest
from helpers import find_free_port, wait_until

from edge_tracker import LinkError
from edge_tracker.links import rtsp_server
from edge_tracker.links.rtsp_output import SYSTEM_PYTHON, RtspOutput
from edge_tracker.sources import Frame


@pytest.fixture
def stream_url():
    check = "import gi; gi.require_version('GstRtspServer', '1.0')"
    if not shutil.which("ffmpeg") or subprocess.run([SYSTEM_PYTHON, "-c", check]).returncode:
        pytest.skip("ffmpeg or GStreamer's RTSP server is not installed")
    return f"rtsp://127.0.0.1:{find_free_port(socket.SOCK_STREAM)}/video"


def start_decoder(url, transport, frame_count):
    options = f"-v error -rtsp_transport {transport} -probesize 32 -i {url} "
    options += f"-frames:v {frame_count} -f rawvideo -pix_fmt bgr24 -"
    return subprocess.Popen(
        ["ffmpeg", *options.split()], stdout=subprocess.PIPE, stdin=subprocess.DEVNULL
    )


def assert_stream_shows(url, expected, transport="tcp"):
    with start_decoder(url, transport, 10) as decoder:
        try:
            pixels = decoder.communicate(timeout=60)[0]
        finally:
            decoder.kill()
    decoded = np.frombuffer(pixels, np.uint8).reshape(10, *expected.shape)[-1]
    assert np.abs(decoded.astype(int) - expected).mean() < 6


def list_bound_addresses(process_id):
    """The local addresses of the process's sockets, in /proc's hexadecimal."""
    inodes = {os.readlink(path) for path in Path(f"/proc/{process_id}/fd").iterdir()}
    tables = [
        path
        for name in ("tcp", "udp", "tcp6", "udp6")
        if (path := Path("/proc/net", name)).exists()
    ]
    rows = [line.split() for path in tables for line in path.read_text().splitlines()]
    return [row[1].partition(":")[0] for row in rows if f"socket:[{row[9]}]" in inodes]


def test_mavsdk_discovers_camera_and_tracks(stream_url, feed_camera, scene):
    from mavsdk import ComponentType, Configuration, Mavsdk
    from mavsdk.exceptions import MavsdkError
    from mavsdk.plugins.camera.camera import Camera
    from mavsdk.plugins.mavlink_direct.mavlink_direct import MavlinkDirect

    port, statuses = find_free_port(), SimpleQueue()
    feed_camera(f"udpout:127.0.0.1:{port}", stream=stream_url)

    def wait_for_status(flags):
        def read_status():
            status = json.loads(statuses.get(timeout=30).fields_json)
            return status["tracking_status"] == flags and status

        return wait_until(read_status)

    with Mavsdk(Configuration.create_with_component_type(ComponentType.GROUND_STATION)) as sdk:
        sdk.add_any_connection(f"udpin://127.0.0.1:{port}")
        system = wait_until(sdk.get_systems)[0]
        camera, direct = Camera(system), MavlinkDirect(system)
        direct.subscribe_message(
            "CAMERA_TRACKING_IMAGE_STATUS", lambda message, _: statuses.put(message)
        )
        (information,) = wait_until(lambda: camera.camera_list().cameras)
        assert (information.component_id, information.vendor_name) == (100, "edge-tracker")

        def get_stream_url():
            with suppress(MavsdkError):
                return camera.get_video_stream_info(100).settings.uri

        assert wait_until(get_stream_url) == stream_url
        assert_stream_shows(stream_url, scene.color)
        camera.track_rectangle(100, *scene.corners)
        assert wait_for_status(1)["rec_top_x"] == pytest.approx(scene.corners[0], abs=0.02)
        camera.track_stop(100)
        assert wait_for_status(0)["tracking_mode"] == 0


def test_stream_binds_only_its_address_and_survives_stalled_client(
    stream_url, feed_camera, peer, scene
):
    server_id = feed_camera(peer.url, stream=stream_url)._output._process.pid
    # The decoders block, since nothing reads their output.
    with start_decoder(stream_url, "tcp", 10**6) as first, start_decoder(
        stream_url, "udp", 10**6
    ) as second:
        try:
            assert first.stdout.read(1) and second.stdout.read(1)
            addresses = list_bound_addresses(server_id)
            assert len(addresses) > 3 and set(addresses) == {"0100007F"}
            assert_stream_shows(stream_url, scene.color, "udp")
        finally:
            first.kill()
            second.kill()


def test_blocked_server_drops_frames_and_dead_one_restarts(stream_url):
    errors, frame = [], Frame(np.zeros((361, 643), np.uint8), 0)
    with closing(RtspOutput(stream_url, errors.append)) as output:
        process = output._process
        process.send_signal(signal.SIGSTOP)
        for _ in range(20):
            output.write_frame(frame)
            time.sleep(0.005)
        assert output.dropped_frame_count >= 18
        process.kill()
        wait_until(lambda: output._process is not process)
        assert errors == ["Video server exited; restarting it"]
        with pytest.raises(LinkError, match="in use"):
            RtspOutput(stream_url, pytest.fail)


def test_pipeline_prefers_hardware_encoder():
    assert "nvv4l2h264enc bitrate=2000000" in rtsp_server.create_pipeline(
        ["x264enc", "nvv4l2h264enc"], 2_000_000
    )
    with pytest.raises(RuntimeError, match="Install"):
        rtsp_server.create_pipeline([], 2_000_000)


def test_service_survives_absent_camera_and_feeds_watchdog(peer):
    source = f"rtsp://127.0.0.1:{find_free_port(socket.SOCK_STREAM)}/absent"
    address = f"@edge-tracker-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(address.replace("@", "\0"))
        systemd.settimeout(30)
        command = [sys.executable, "-m", "edge_tracker", "mavlink", source, "--connect", peer.url]
        with subprocess.Popen(
            command, env={**os.environ, "NOTIFY_SOCKET": address}, stderr=subprocess.PIPE, text=True
        ) as process:
            try:
                assert "Cannot open the stream" in peer.wait_for_message("STATUSTEXT").text
                for _ in range(3):
                    peer.wait_for_message("HEARTBEAT")
                    assert systemd.recv(99) == b"READY=1\nWATCHDOG=1"
            finally:
                process.terminate()
            assert "WARNING Cannot open the stream" in process.stderr.read()
