"""Power readings from a Jetson's sensors."""

from edge_tracker.utils import system_info


def test_read_power_watts_sums_agx_rails_and_returns_none_if_unreadable(jetson):
    next(jetson.rglob("in1_label")).write_text("GPU")
    assert system_info.read_power_watts() == 14.5
    for current_path in jetson.rglob("curr?_input"):
        current_path.unlink()
    assert system_info.read_power_watts() is None
