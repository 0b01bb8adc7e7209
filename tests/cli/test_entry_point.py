from helpers import assert_one_line_error


def test_usage_error_redacts_password(cli):
    outcome = cli("track", "a.mp4", "rtsp://admin:hunter2@camera/live")
    assert_one_line_error(outcome, "camera/live")
    assert "hunter2" not in outcome.err
