"""Tracks a target selected in a ground station, and keeps the gimbal pointed at it.

python examples/gimbal_follow.py csi:0 /dev/ttyTHS0,921600
"""

import signal
import sys

from edge_tracker import Tracker
from edge_tracker.links.mavlink import Gimbal, TrackingCamera
from edge_tracker.sources import open_source

name, address = sys.argv[1:]
gimbal = Gimbal(max_degrees_per_second=30)
for number in (signal.SIGTERM, signal.SIGHUP):  # leave the `with` block, which stops the gimbal
    signal.signal(number, signal.default_int_handler)

with Tracker("lite") as tracker, TrackingCamera(tracker, address, gimbal=gimbal) as camera:
    for frame in open_source(name):
        camera.process(frame)
