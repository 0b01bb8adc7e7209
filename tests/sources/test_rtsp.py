"""RTSP sources, tested against a MediaMTX server on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import find_free_port, read_rows, wait_until

from edge_tracker import SourceError
from edge_tracker.sources import cameras, gstreamer
from edge_tracker.sources.cameras import create_network_stream

SEARCH_PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
MEDIAMTX, FFMPEG = (shutil.which(name, path=SEARCH_PATH) for name in ("mediamtx", "ffmpeg"))
pytestmark = pytest.mark.skipif(not (MEDIAMTX and FFMPEG), reason="needs mediamtx and ffmpeg")

SERVER_CONFIG = """
rtspAddress: 127.0.0.1:{port}
rtspTransports: [tcp]
rtmp: false
hls: false
webrtc: false
srt: false
authInternalUsers:
- {{user: pilot, pass: hunter2, permissions: [{{action: publish}}, {{action: read}}]}}
paths: {{live: {{}}}}
"""


@contextmanager
def start_process(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def server(tmp_path, sequence_directory):
    port, log_path = find_free_port(socket.SOCK_STREAM), tmp_path / "server.log"
    url = f"rtsp://pilot:hunter2@127.0.0.1:{port}/live"
    (tmp_path / "server.yml").write_text(SERVER_CONFIG.format(port=port))
    with ExitStack() as stack:

        def start_publisher():
            publisher_count = log_path.read_text().count("is publishing")
            input_options = ["-re", "-stream_loop", "100", "-i", sequence_directory / "color.mp4"]
            codec_options = "-c:v libx264 -preset ultrafast -tune zerolatency -g 10".split()
            output_options = [*codec_options, "-rtsp_transport", "tcp", "-f", "rtsp", url]
            command = [FFMPEG, "-v", "quiet", "-nostdin", *input_options, *output_options]
            process = stack.enter_context(start_process(command))
            wait_until(lambda: log_path.read_text().count("is publishing") > publisher_count)
            return process

        log_file = stack.enter_context(log_path.open("w"))
        process = stack.enter_context(
            start_process([MEDIAMTX, "server.yml"], cwd=tmp_path, stdout=log_file)
        )
        wait_until(lambda: str(port) in log_path.read_text())
        yield SimpleNamespace(
            url=url, process=process, start_publisher=start_publisher, publisher=start_publisher()
        )


@pytest.fixture(params=["ffmpeg", "gstreamer"])
def decoder(request, monkeypatch):
    if request.param == "gstreamer":
        request.getfixturevalue("hardware_decoder")
        monkeypatch.delattr(cameras.OpenCvCamera, "read_device")  # Disables the FFmpeg fallback.


def test_rtsp_source_reconnects_after_timeout(server, decoder):
    source = create_network_stream(server.url, retry_delay_seconds=0)
    with closing(iter(source)) as frames:
        next(frames)
        server.process.send_signal(signal.SIGSTOP)
        try:
            wait_until(lambda: source.reconnect_count > 0, 25)
        finally:
            server.process.kill()
        assert source.reconnect_count > 0


def test_rtsp_source_falls_back_to_ffmpeg_without_element(server, hardware_decoder, monkeypatch):
    monkeypatch.setattr(gstreamer, "HARDWARE_CONVERTER", "missingelement")
    with closing(iter(create_network_stream(server.url))) as frames:
        assert next(frames).color.shape == (360, 640, 3)


def test_gstreamer_logs_no_password(server, hardware_decoder, capfd):
    with pytest.raises(SourceError, match="Cannot open the stream"):
        next(iter(create_network_stream(server.url.replace("hunter2", "hunter3"))))
    assert "hunter3" not in "".join(capfd.readouterr())


def test_rtsp_source_drops_frames_and_limits_reconnects(server, decoder):
    source = create_network_stream(server.url, max_reconnects=4, retry_delay_seconds=0.7)
    with closing(iter(source)) as frames:
        first_frame = next(frames)
        wait_until(lambda: source.dropped > 10)
        later_frame = next(frames)
        assert (
            later_frame.color.shape == (360, 640, 3)
            and later_frame.timestamp > first_frame.timestamp
        )
        server.publisher.kill()
        wait_until(lambda: source.reconnect_count > 0)
        publisher, restart_time = server.start_publisher(), time.monotonic()
        assert list(islice(frames, 20))[-1].timestamp > restart_time
        source.retry_delay_seconds = 0
        publisher.kill()
        with pytest.raises(
            SourceError, match=r"rtsp://127\.0\.0\.1:\d+.*Reconnection failed"
        ) as error_info:
            for _ in frames:
                pass
    assert "hunter2" not in str(error_info.value)


def test_rtsp_source_logs_no_rejected_password(server):
    script = "import sys, edge_tracker.sources as s; next(iter(s.open_source(sys.argv[1])))"
    url = server.url.replace("hunter2", "hunter3")
    process = subprocess.run([sys.executable, "-c", script, url], capture_output=True, text=True)
    assert "Cannot open the stream" in process.stderr
    assert "hunter3" not in process.stderr + process.stdout


def test_track_saves_rtsp_rows_on_sigterm(server, tmp_path):
    command = [sys.executable, "-m", "edge_tracker", "track", server.url, "--box", "300,160,60,40"]
    with start_process([*command, "--out", tmp_path / "a.csv"]) as process:
        wait_until(lambda: list(tmp_path.glob("a.partial.csv")))
        time.sleep(0.5)
        process.send_signal(signal.SIGTERM)
        assert process.wait(20) == 130
    assert len(read_rows(tmp_path / "a.csv")) > 1
