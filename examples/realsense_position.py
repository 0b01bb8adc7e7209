"""Prints a target's position in meters, from a RealSense camera or recording.

python examples/realsense_position.py realsense 280 200 80 80
"""

import sys

from edge_tracker import Tracker
from edge_tracker.sources import open_source

name, *box = sys.argv[1:]
source = open_source(name)

with Tracker("lite", intrinsics=source.intrinsics) as tracker:
    for index, frame in enumerate(source):
        if index == 0:
            tracker.init(frame.color, map(float, box), frame.depth, timestamp=frame.timestamp)
            continue
        position = tracker.update(frame.color, frame.depth, timestamp=frame.timestamp).position
        if position:
            print(f"right {position.x:.3f} down {position.y:.3f} forward {position.z:.3f}")
