"""Multi-start evaluation."""

import numpy as np

from edge_tracker.evaluation.starts import STARTS, generate_starts
from edge_tracker.sources.synthetic import SyntheticSequence


def test_generate_starts_yields_aligned_runs_from_visible_frames():
    frames = list(SyntheticSequence(12, (160, 120)))
    boxes = np.array([[index, 0, 10, 10] for index in range(12)], float)
    boxes[[0, 11]] = np.nan
    runs = list(generate_starts(frames, boxes, len(STARTS)))
    assert [ground_truth[0, 0] for _, ground_truth in runs] == [1, 10, 4, 7, 7, 4]
    assert [len(run_frames) for run_frames, _ in runs] == [11, 11, 8, 8, 5, 5]
    for run_frames, ground_truth in runs:
        assert (np.diff([frame.timestamp for frame in run_frames]) > 0).all()
        assert len(run_frames) == len(ground_truth)
        for frame, box in zip(run_frames[:-1], ground_truth):
            assert frame.color is frames[int(box[0])].color
    assert len(list(generate_starts(frames, boxes, 2))) == 2
