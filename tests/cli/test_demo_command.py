from helpers import read_rows

from edge_tracker.sources.video import VideoFile


def test_demo_exports_tracks_and_writes_outputs(cli, tmp_path):
    lines = cli("demo", "--out", tmp_path).out.splitlines()
    success_aucs = [float(line.split()[2]) for line in lines if line[:4] in ("fp32", "int8")]
    assert len(success_aucs) == 2 and min(success_aucs) > 0.6
    assert (
        VideoFile(tmp_path / "demo.mp4").frame_count == len(read_rows(tmp_path / "demo.csv")) == 240
    )
    assert (tmp_path / "bundle" / "search.fp16.onnx").is_file()
