"""The tracking camera's stream latency, dropped frames and memory, on synthetic video.

python benchmarks/payload.py
python benchmarks/payload.py --frames 100000 --width 320 --fps 0

It tracks, streams to ffmpeg on loopback, and records, all at once. The frame's number is drawn
into each image, so that the client can time it.
"""

from __future__ import annotations

import resource
import socket
import subprocess
import tempfile
import threading
import time
from itertools import cycle
from pathlib import Path
from typing import IO

import click
import cv2
import numpy as np

from edge_tracker import State, Tracker
from edge_tracker.cli.common import print_table
from edge_tracker.links.mavlink import TrackingCamera
from edge_tracker.links.replay import read_records
from edge_tracker.sources import Frame
from edge_tracker.sources.synthetic import SyntheticSequence

BIT_COUNT = 20
WARM_UP_FRAME_COUNT = 90


def draw_number(color: np.ndarray, number: int) -> None:
    for bit, cell in enumerate(np.array_split(color[:16], BIT_COUNT, axis=1)):
        cell[:] = 255 * (number >> bit & 1)


def start_client(url: str) -> subprocess.Popen[bytes]:
    """It decodes every frame, and outputs one gray pixel for each bit of the frame's number."""
    options = (
        f"-v fatal -rtsp_transport tcp -flags low_delay -probesize 32 -threads 1 -i {url} "
        f"-vf crop=iw:8:0:0,scale={BIT_COUNT}:1:flags=neighbor -fps_mode passthrough -threads 1 "
        "-flush_packets 1 -f rawvideo -pix_fmt gray -"
    )
    return subprocess.Popen(
        ["ffmpeg", *options.split()], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
    )


def read_arrival_times(stream: IO[bytes], arrival_times: np.ndarray) -> None:
    while bits := stream.read(BIT_COUNT):
        number = sum((value > 127) << bit for bit, value in enumerate(bits))
        if number < len(arrival_times):
            arrival_times[number] = time.monotonic()


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@click.command(help="Run a tracking camera with streaming and recording.")
@click.option("--frames", "frame_count", default=900, help="Frames to measure, after a warm-up.")
@click.option("--width", default=1280, help="Of 16:9 frames.")
@click.option("--fps", default=30.0, help="0 sends frames as fast as they are processed.")
def main(frame_count: int, width: int, fps: float) -> None:
    cv2.setNumThreads(1)
    sequence, total_count = SyntheticSequence(24), WARM_UP_FRAME_COUNT + frame_count
    colors = [cv2.resize(frame.color, (width, width * 9 // 16)) for frame in sequence]
    box = sequence.compute_boxes()[0] * width / 640
    sent, processed, arrived, peak_megabytes = np.full((4, total_count), np.nan)
    url, tracked_count = f"rtsp://127.0.0.1:{find_free_port()}/video", 0
    with tempfile.TemporaryDirectory() as directory, Tracker("lite") as tracker:
        camera = TrackingCamera(
            tracker, f"udpin:127.0.0.1:{find_free_port()}", stream=url, record=directory
        )
        with start_client(url) as client, camera:
            threading.Thread(
                target=read_arrival_times, args=[client.stdout, arrived], daemon=True
            ).start()
            start_time = time.monotonic()
            for number, color in zip(range(total_count), cycle(colors + colors[-2:0:-1])):
                draw_number(color, number)
                time.sleep(max(start_time + number / fps - time.monotonic(), 0) if fps else 0)
                sent[number] = time.monotonic()
                result = camera.process(Frame(color, sent[number])) or camera.start_tracking(box)
                processed[number] = time.monotonic()
                tracked_count += result.state is State.TRACKING
                peak_megabytes[number] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            time.sleep(0.5)
            client.kill()
        recorded_count = sum(
            record["type"] == "frame" for _, record in read_records(Path(directory))
        )
        log_bytes = sum(path.stat().st_size for path in Path(directory).iterdir())
    durations, latencies = (
        (times - sent)[WARM_UP_FRAME_COUNT:] * 1000 for times in (processed, arrived)
    )
    # The client outputs a frame when the next one starts, so the last one never appears.
    rows = [
        ("process, median and maximum ms", f"{np.median(durations):.1f}, {durations.max():.1f}"),
        (
            "Stream latency, median and 99th percentile ms",
            "{:.0f}, {:.0f}".format(*np.nanpercentile(latencies, (50, 99))),
        ),
        ("Frames not tracked", total_count - tracked_count),
        ("Frames not decoded by the client", int(np.isnan(latencies[:-1]).sum())),
        ("Frames not recorded", total_count - recorded_count),
        ("Log size, kB per frame", round(log_bytes / recorded_count / 1000)),
        (
            "Peak MB after a fifth, and at the end",
            "{:.0f}, {:.0f}".format(*peak_megabytes[[total_count // 5, -1]]),
        ),
    ]
    print_table((f"{frame_count} frames", ""), rows)


if __name__ == "__main__":
    main()
