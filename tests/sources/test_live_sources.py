import threading
import time
from contextlib import closing
from itertools import count, islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge_tracker import SourceError
from edge_tracker.sources import Frame, cameras, open_source, retry
from edge_tracker.sources.live import CaptureClock, LiveSource


class ScriptedSource(LiveSource):
    """Connection N yields `frame_counts[N]` frames and fails. Each pixel is a frame number."""

    def __init__(self, frame_counts, **options):
        super().__init__("the test camera", retry_delay_seconds=0, **options)
        self.frame_counts, self.frame_numbers = iter(frame_counts), count(1)
        self.sent_count, self.is_open = 0, False

    def read_device(self):
        self.is_open = True
        try:
            for _ in range(next(self.frame_counts, 0)):
                time.sleep(0.002)
                frame_number = next(self.frame_numbers)
                yield Frame(np.array([frame_number]), 0.0)
                self.sent_count = frame_number
            raise SourceError("Device error.")
        finally:
            self.is_open = False


def test_live_source_yields_latest_frame_and_counts_drops():
    source, received_numbers = ScriptedSource([10_000]), []
    with closing(iter(source)) as frames:
        for _ in range(8):
            time.sleep(0.03)
            latest_number = source.sent_count
            frame = next(frames)
            assert frame.color[0] >= latest_number and frame.timestamp <= time.monotonic()
            received_numbers.append(frame.color[0])
    assert 0 < received_numbers[-1] - len(received_numbers) <= source.dropped
    assert not source.is_open
    assert not any(thread.name == "edge-tracker-camera" for thread in threading.enumerate())


def test_live_source_limits_reconnects_despite_intermittent_frames():
    source, timestamps = ScriptedSource([3, 0, 1, 1, 1], max_reconnects=3), []
    with pytest.raises(SourceError, match=r"Device error\. Reconnection failed after 3"):
        timestamps.extend(frame.timestamp for frame in source)
    assert (source.sent_count, source.reconnect_count) == (5, 3)
    assert timestamps == sorted(timestamps)


def test_live_source_does_not_reconnect_before_first_frame():
    source = ScriptedSource([0, 5])
    with pytest.raises(SourceError, match="Device error"):
        next(iter(source))
    assert source.reconnect_count == 0


def test_live_source_times_out_on_blocked_device():
    class BlockingSource(LiveSource):
        def read_device(self):
            yield Frame(np.zeros(1), 0.0)
            unblock_event.wait()

    unblock_event = threading.Event()
    with pytest.raises(SourceError, match=r"Timed out after 0\.2 s"):
        list(islice(BlockingSource("the test camera", frame_timeout_seconds=0.2), 2))
    unblock_event.set()


def test_capture_clock_preserves_device_intervals_under_jitter():
    clock = CaptureClock()
    capture_times = [
        clock.convert_timestamp(7 + index / 10, 100 + index / 10 + latency)
        for index, latency in enumerate([0, 0.08, 0.02, 0.3])
    ]
    assert capture_times == pytest.approx([100, 100.1, 100.2, 100.3], abs=1e-3)


@given(st.lists(st.tuples(st.sampled_from([0, 1, 1.1, 2, 50, -3, np.nan]), st.floats(0, 1))))
def test_capture_clock_is_monotonic_and_bounded_by_arrival_time(events):
    clock, arrival_time, previous_time = CaptureClock(), 10.0, 0.0
    for device_time, interval in events:
        arrival_time += interval
        capture_time = clock.convert_timestamp(device_time, arrival_time)
        assert previous_time <= capture_time <= arrival_time + 1e-9
        previous_time = capture_time


@pytest.mark.skipif(not cameras.has_gstreamer(), reason="this OpenCV has no GStreamer")
def test_gstreamer_source_yields_bgr_frames():
    source = open_source("videotestsrc is-live=true pattern=blue ! video/x-raw,width=64,height=48")
    with closing(iter(source)) as frames:
        blue, green, red = next(frames).color[24, 32]
    assert blue > 200 > 50 > max(green, red)


@pytest.mark.parametrize(
    ("fps", "max_lag"), [(5, 0.001), (10, 0.001), (20, 0.001), (24, 0.05), (60, 0.001)]
)
def test_capture_clock_discards_nominal_timestamps(fps, max_lag):
    """FFmpeg stamps MJPEG at 25 FPS, whatever its real rate."""
    clock = CaptureClock()
    lags = [index / fps - clock.convert_timestamp(index / 25, index / fps) for index in range(300)]
    assert max(lags[5:]) <= max_lag


def test_service_source_retries_without_limit(monkeypatch):
    source, errors = ScriptedSource([0] * 8 + [1] + [0] * 8 + [1, 1]), []
    monkeypatch.setattr(retry, "open_source", lambda name: source)
    monkeypatch.setattr(retry, "RETRY_INTERVAL_SECONDS", 0)
    with closing(retry.ServiceSource("0").iterate_frames(errors.append)) as frames:
        assert [next(frames).color[0], next(frames).color[0] > 1] == [1, True]
    assert len(errors) == 16 and errors[0] == "Device error."
