import pytest

from edge_tracker import SourceError
from edge_tracker.sources import cameras, open_source


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://admin:hunter2@camera:554/live",
        "rtsp://admin:hun@ter2@camera/live",
        "rtsp://admin:hunter2/x#y@camera/live",
        "rtsp://hunter2:123/x@camera/live",
        "rtsp://camera/user=admin&password=hunter2",
        "http://camera/video?pwd=x@hunter2",
        "rtsp:/admin:hunter2@camera",
        "rtsp://admin:hunter2",
    ],
)
def test_stream_label_redacts_password(url):
    label = open_source(url).label  # A source connects only when iterated.
    assert "hun" not in label and "ter2" not in label


def test_open_source_selects_camera_by_name(monkeypatch):
    monkeypatch.setattr(cameras, "has_gstreamer", lambda: False)
    with pytest.raises(SourceError, match="no GStreamer"):
        open_source("csi")
    monkeypatch.setattr(cameras, "has_gstreamer", lambda: True)
    devices = [open_source(name)._capture_arguments[0] for name in (0, "2", "/dev/video3")]
    assert devices == [0, 2, "/dev/video3"]
    pipeline = open_source("csi:1")._capture_arguments[0]
    assert pipeline.startswith("nvarguscamerasrc sensor-id=1") and "appsink drop=true" in pipeline
    assert open_source("rtspsrc user-pw=hunter2 ! decodebin").label == "the pipeline from rtspsrc"
