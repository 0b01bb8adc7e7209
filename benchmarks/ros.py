"""The ROS node's latency, and `track` on a bag in each output format. It needs ROS 1.

ROS_MASTER_URI=http://localhost:11311 ROS_HOSTNAME=localhost python benchmarks/ros.py

Start roscore first. The frames are synthetic, with depth.
"""

from __future__ import annotations

import queue
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import click
import cv2
import numpy as np
import rosbag
import rospy
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Image

from edge_tracker import Tracker
from edge_tracker.cli.common import print_table
from edge_tracker.sources import Frame
from edge_tracker.sources.synthetic import SyntheticSequence
from edge_tracker.writers.text_formats import TEXT_FORMATS

COMMAND = (sys.executable, "-m", "edge_tracker")
SIZES = ((640, 360), (1280, 720), (1920, 1080))
FPS, DISTINCT_FRAME_COUNT = 30, 20


def generate_messages(frames: list[Frame]) -> Iterator[tuple[Image, Image]]:
    """Yield each frame's color and depth."""
    for frame in frames:
        height, width = frame.depth.shape
        messages = tuple(
            Image(None, height, width, encoding, 0, pixels[0].nbytes, pixels.tobytes())
            for encoding, pixels in (("bgr8", frame.color), ("16UC1", frame.depth))
        )
        for message in messages:
            message.header.stamp = rospy.Time.from_sec(frame.timestamp)
        yield messages


def time_node(frames: list[Frame], box_option: str) -> list[float]:
    """The milliseconds from publishing each image at FPS to receiving its `tracking` state."""
    states: queue.Queue[DiagnosticArray] = queue.Queue()
    topics = [
        rospy.Publisher(name, Image, queue_size=1, tcp_nodelay=True)
        for name in ("/image", "/depth")
    ]
    topics.append(
        rospy.Subscriber("/edge_tracker/state", DiagnosticArray, states.put, tcp_nodelay=True)
    )
    options = box_option, "--topic=/image", "--depth-topic=/depth", "--timeout=60"
    process, milliseconds = subprocess.Popen([*COMMAND, "ros", *options]), []
    try:
        while not all(topic.get_num_connections() for topic in topics):
            if process.poll() is not None:
                raise click.ClickException("The node exited.")
            time.sleep(0.1)
        for messages in generate_messages(frames):
            start = time.perf_counter()
            for publisher, message in zip(topics, messages):
                publisher.publish(message)
            with suppress(queue.Empty):
                if states.get(timeout=1).status[0].message == "tracking":
                    milliseconds.append((time.perf_counter() - start) * 1000)
            time.sleep(max(start + 1 / FPS - time.perf_counter(), 0))
    finally:
        process.terminate()
        process.wait()
        for topic in topics:
            topic.unregister()
    return milliseconds


def time_bag(frames: list[Frame], box_option: str) -> Iterator[float]:
    """The milliseconds per frame of a whole `track` command, for each of TEXT_FORMATS."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "a.bag")
        with rosbag.Bag(str(path), "w") as bag:
            for color, depth in generate_messages(frames):
                bag.write("/image", color, color.header.stamp)
                bag.write("/depth", depth, depth.header.stamp)
        for text_format in TEXT_FORMATS:
            start = time.perf_counter()
            subprocess.check_output([*COMMAND, "track", path, box_option, "--format", text_format])
            yield (time.perf_counter() - start) * 1000 / len(frames)


def time_updates(frames: list[Frame], box: np.ndarray) -> float:
    with Tracker() as tracker:
        tracker.init(frames[0].color, box, frames[0].depth)
        start = time.perf_counter()
        for frame in frames:
            tracker.update(frame.color, frame.depth)
        return (time.perf_counter() - start) * 1000 / len(frames)


@click.command()
@click.option("--frames", "frame_count", type=click.IntRange(2), default=300)
def main(frame_count: int) -> None:
    cv2.setNumThreads(1)
    rospy.init_node("edge_tracker_benchmark", [], disable_signals=True)
    rows = []
    for size in SIZES:
        sequence = SyntheticSequence(DISTINCT_FRAME_COUNT, size, seed=11, depth=True)
        period, box = list(sequence), sequence.compute_boxes()[0]
        looped_frames = islice(cycle(period + period[-2:0:-1]), frame_count)
        frames = [
            frame._replace(timestamp=1 + index / FPS) for index, frame in enumerate(looped_frames)
        ]
        box_option = "--box=" + ",".join(map(str, box))
        milliseconds = time_node(frames, box_option)
        rows.append(
            (
                f"{size[1]}p",
                time_updates(frames, box),
                len(milliseconds),
                *np.percentile(milliseconds, (50, 99)).tolist(),
                *time_bag(frames, box_option),
            )
        )
    print_table(("ms", "update", "node frames", "node median", "99th", *TEXT_FORMATS), rows)
    rospy.signal_shutdown("finished")


if __name__ == "__main__":
    main()
