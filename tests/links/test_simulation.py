"""The gimbal's control law, in closed loop with the tracker on a synthetic scene."""

import math

import numpy as np
import pytest
from helpers import assert_one_line_error, read_rows

from edge_tracker import Box, Intrinsics
from edge_tracker.links.pointing import Gimbal
from edge_tracker.links.simulation import SimulationConfig, simulate_tracking
from edge_tracker.sources import Frame


def measure_errors(tracker, scene, config, is_centered=False):
    """The true pointing error in degrees, over the last two of five seconds."""
    shift = np.rint(np.subtract((320, 180), Box(*scene.box).centre) * is_centered).astype(int)
    color, box = np.roll(scene.color, shift, axis=(1, 0)), Box(*scene.box).translate(*shift)
    frames = (Frame(color, index / 30) for index in range(150))
    steps = list(simulate_tracking(tracker, frames, Gimbal(), config, box=box))[90:]
    assert {step.result.state for step in steps} == {"tracking"}
    intrinsics = Intrinsics.from_field_of_view(640, 360, config.field_of_view)
    return np.degrees(
        [
            math.hypot(*intrinsics.compute_bearing(*box.translate(*step.offset).centre))
            for step in steps
        ]
    )


@pytest.mark.parametrize("latency_seconds", [0, 0.15, 0.25])
def test_moving_target_is_held_at_center(tracker, scene, latency_seconds):
    config = SimulationConfig(latency_seconds=latency_seconds, target_rate=15)
    assert measure_errors(tracker, scene, config, is_centered=True).max() < 1.5


@pytest.mark.parametrize(("target_rate", "is_centered"), [(0, False), (8, True)])
def test_narrow_lens_is_stable(tracker, scene, target_rate, is_centered):
    config = SimulationConfig(field_of_view=8, target_rate=target_rate)
    assert measure_errors(tracker, scene, config, is_centered).max() < 0.2


def test_simulate_command_writes_video_and_plot(cli, sequence_directory, tmp_path):
    outcome = cli("simulate", sequence_directory, "--out", tmp_path, "--gain", 4)
    assert "Tracking on 100% of 24 frames" in outcome.out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["error.png", "view.csv", "view.mp4"]
    assert len(read_rows(tmp_path / "view.csv")) == 24
    assert_one_line_error(cli("simulate", sequence_directory, "--latency", 150), "latency")
