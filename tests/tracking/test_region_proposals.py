"""Region proposals on synthetic scenes."""

import math

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_tracker import Box
from edge_tracker.inference.validation import ValidatedFrame
from edge_tracker.tracking.region_proposals import RegionProposer

SIDE = 16
START = Box(100, 100, SIDE, SIDE)


def create_background(seed, width=640, height=360):
    noise = np.random.default_rng(seed).integers(90, 160, (height // 12, width // 12, 3), np.uint8)
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)


def render_frame(background, *boxes):
    """Each object is a white square with a black center."""
    image = background.copy()
    for x, y, *_ in boxes:
        image[y : y + SIDE, x : x + SIDE] = 255
        image[y + 4 : y + SIDE - 4, x + 4 : x + SIDE - 4] = 0
    return ValidatedFrame(image)


def is_covered(box, proposal):
    return math.dist(box.centre, proposal.centre) < SIDE


@pytest.fixture(params=range(3))
def background(request):
    return create_background(request.param)


@pytest.fixture
def proposer(background):
    return RegionProposer(render_frame(background, START), START)


def test_first_proposal_finds_displaced_target(background, proposer):
    returned = START.translate(230, 140)
    proposal = proposer.propose_box(render_frame(background, returned), START, 1)
    assert proposal == pytest.approx(returned, abs=3)


def test_rejected_proposal_is_not_repeated_at_once(background, proposer):
    boxes = [START.translate(60, 0), START.translate(200, 100), START.translate(330, 200)]
    frame = render_frame(background, *boxes)
    proposals = [proposer.propose_box(frame, START, 1) for _ in boxes]
    assert all(any(is_covered(box, proposal) for proposal in proposals) for box in boxes)


def test_moving_object_precedes_static_copies_under_camera_pan(background, proposer):
    static_boxes = [START.translate(dx, dy) for dx in (40, 90, 140) for dy in (0, 50)]
    for index in range(2):
        moving_box = START.translate(220 + 10 * index, 150)
        image = render_frame(background, moving_box, *static_boxes).color
        proposal = proposer.propose_box(ValidatedFrame(np.roll(image, -14 * index, 1)), START, 1)
    assert is_covered(moving_box.translate(-14, 0), proposal)


def test_views_reach_every_part_of_large_frame():
    background, returned = create_background(0, 1920, 1080), START.translate(1700, 900)
    proposer = RegionProposer(render_frame(background, START), START)
    frame = render_frame(background, returned)
    assert any(is_covered(returned, proposer.propose_box(frame, START, 1)) for _ in range(120))


def test_latest_templates_are_not_used(background, proposer):
    """They may show the occluder that then hides the target."""
    for _ in range(3):
        proposer.add_template(render_frame(background), START)
    returned = START.translate(230, 140)
    assert is_covered(returned, proposer.propose_box(render_frame(background, returned), START, 1))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    frame_size=st.tuples(st.integers(1, 300), st.integers(1, 300)),
    fractions=st.tuples(*[st.floats(0, 1)] * 4),
    channel_shape=st.sampled_from([(), (3,)]),
    max_value=st.sampled_from([0, 255]),
)
def test_proposal_is_near_frame_for_any_shape(frame_size, fractions, channel_shape, max_value):
    (width, height), (x, y, w, h), rng = frame_size, fractions, np.random.default_rng(0)
    box = Box.from_center(x * width, y * height, max(w * width, 1), max(h * height, 1))
    frames = [
        ValidatedFrame(rng.integers(0, max_value + 1, (height, width, *channel_shape), np.uint8))
        for _ in range(4)
    ]
    proposer = RegionProposer(frames[0], box)
    for frame in frames[1:]:
        proposal = proposer.propose_box(frame, box, 1)
        assert proposal[2:] == pytest.approx(box[2:])
        assert -1e-6 <= proposal.centre[0] <= width + 1e-6
        assert -1e-6 <= proposal.centre[1] <= height + 1e-6
