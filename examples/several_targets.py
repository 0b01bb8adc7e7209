"""Tracks several targets, and removes each one after five seconds in the lost state.

python examples/several_targets.py video.mp4 320,180,56,26 80,40,50,30
"""

import sys

from edge_tracker import State, TrackerGroup
from edge_tracker.sources import open_source

video, *boxes = sys.argv[1:]
frames = iter(open_source(video))

with TrackerGroup("lite") as group:
    frame, last_seen = next(frames), {}
    for box in boxes:
        track_id = group.add_target(
            frame.color, map(float, box.split(",")), timestamp=frame.timestamp
        )
        last_seen[track_id] = frame.timestamp
    for frame in frames:
        for track_id, result in group.update(frame.color, timestamp=frame.timestamp).items():
            if result.state is not State.LOST:
                last_seen[track_id] = frame.timestamp
            elif frame.timestamp - last_seen[track_id] > 5:
                group.remove_target(track_id)
            print(track_id, result.state, *map(round, result.box))
