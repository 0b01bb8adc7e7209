"""Hands a detector's boxes to the tracker while the target is lost.

python examples/detector_handover.py video.mp4 320 180 56 26
"""

import sys

import cv2

from edge_tracker import State, Tracker
from edge_tracker.sources import open_source


def detect_objects(image):
    """Return rows of x, y, w, h. This finds saturated regions: use your own detector."""
    saturation = cv2.cvtColor(image, cv2.COLOR_BGR2HSV)[..., 1]
    mask = cv2.morphologyEx(cv2.inRange(saturation, 160, 255), cv2.MORPH_CLOSE, None, iterations=5)
    return cv2.connectedComponentsWithStats(mask)[2][1:, :4]


video, *box = sys.argv[1:]
frames = iter(open_source(video))

with Tracker("lite") as tracker:
    frame = next(frames)
    result = tracker.init(frame.color, [float(value) for value in box], timestamp=frame.timestamp)
    for frame in frames:
        detections = detect_objects(frame.color) if result.state is State.LOST else None
        result = tracker.update(frame.color, timestamp=frame.timestamp, detections=detections)
        print(result.state, *map(round, result.box))
