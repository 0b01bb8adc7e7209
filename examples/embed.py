"""Runs the tracker in your own capture loop.

python examples/embed.py video.mp4 320 180 56 26
"""

import sys

import cv2

from edge_tracker import State, Tracker

video, *box = sys.argv[1:]
capture = cv2.VideoCapture(video)

with Tracker("lite") as tracker:
    _, frame = capture.read()
    tracker.init(frame, [float(value) for value in box])
    while (frame := capture.read()[1]) is not None:
        result = tracker.update(frame)
        if result.state is State.TRACKING:  # In other states the box is only an estimate.
            x, y = result.box.centre
            print(f"target center {x:.0f}, {y:.0f}")
        else:
            print(f"not tracking: {result.state}")
