import threading
import time
from contextlib import ExitStack, closing
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
from helpers import add_noise

from edge_tracker.sources import Frame


@pytest.fixture
def peer():
    from fake_ground_station import GroundStation

    station = GroundStation()
    with closing(station.socket):
        yield station


@pytest.fixture
def scene(synthetic_sequence):
    """A frame with the target above and to the right of the center."""
    x, y, w, h = box = synthetic_sequence.boxes[0] + (200, -100, 0, 0)
    color = np.roll(synthetic_sequence.frames[0].color, (-100, 200), axis=(0, 1))
    corners = np.array([x, y, x + w, y + h]) / (640, 360, 640, 360)
    return SimpleNamespace(color=color, box=box, corners=corners, render=add_noise)


@pytest.fixture
def feed_camera(tracker, scene):
    """Starts a camera that receives `scene.color` at 30 Hz, or no frames while it is None."""
    from edge_tracker.links.mavlink import TrackingCamera

    stop_event = threading.Event()

    def feed_frames(camera):
        for index in count(1):
            if stop_event.wait(1 / 30):
                return
            if (color := scene.color) is not None:
                timestamp = time.monotonic()
                camera.process(Frame(scene.render(color, index), timestamp))

    def start(url, **options):
        camera = stack.enter_context(TrackingCamera(tracker, url, **options))
        camera.process(Frame(scene.color, time.monotonic()))
        feeder_thread = threading.Thread(target=feed_frames, args=[camera])
        feeder_thread.start()
        stack.callback(feeder_thread.join)
        stack.callback(stop_event.set)
        scene.close_camera = stack.close
        return camera

    with ExitStack() as stack:
        yield start


@pytest.fixture
def start_camera(feed_camera, peer):
    def start(**options):
        camera = feed_camera(peer.url, **options)
        peer.wait_for_message("HEARTBEAT")
        return camera

    return start
