"""Outputs after a full disk or a signal. A file size limit has the effect of a full disk."""

import os
import resource
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from helpers import read_rows, wait_until, write_video

from edge_tracker import SourceError
from edge_tracker.sources.video import VideoFile


@pytest.fixture(scope="module")
def track_arguments(tmp_path_factory, synthetic_sequence):
    frames = synthetic_sequence.frames + synthetic_sequence.frames[::-1]
    video = write_video(tmp_path_factory.mktemp("long") / "flight.mp4", frames * 20)
    return "track", video, "--box", ",".join(map(str, synthetic_sequence.boxes[0]))


def start_command(*arguments, max_file_bytes=resource.RLIM_INFINITY, **options):
    def prepare_process():
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, resource.RLIM_INFINITY))

    command = [sys.executable, "-m", "edge_tracker", *map(str, arguments)]
    return subprocess.Popen(
        command,
        preexec_fn=prepare_process,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def count_frames(path):
    count = 0
    with suppress(SourceError):
        for count, _ in enumerate(VideoFile(path), 1):  # noqa: B007
            pass
    return count


@pytest.mark.parametrize(
    ("signal_name", "suffix"),
    [("SIGHUP", "mp4"), ("SIGKILL", "mp4"), ("SIGKILL", "mkv"), ("SIGKILL", "avi")],
)
def test_signal_keeps_output_and_earlier_result(track_arguments, tmp_path, signal_name, suffix):
    outputs = [tmp_path / "a.csv", tmp_path / f"a.{suffix}"]
    for path in outputs:
        path.write_text("earlier")
    csv_path = tmp_path / "a.partial.csv"
    with start_command(*track_arguments, "--out", outputs[0], "--video", outputs[1]) as process:
        wait_until(lambda: csv_path.exists() and len(read_rows(csv_path)) > 100)
        process.send_signal(getattr(signal, signal_name))
        process.communicate()
    assert [path.read_text() for path in outputs] == ["earlier"] * 2
    assert count_frames(tmp_path / f"a.partial.{suffix}") >= len(read_rows(csv_path)) - 60


@pytest.mark.parametrize(
    ("option", "name", "max_file_bytes"), [("--out", "a.csv", 3000), ("--video", "a.mp4", 600_000)]
)
def test_full_disk_is_an_error_and_loses_nothing(
    track_arguments, tmp_path, option, name, max_file_bytes
):
    (tmp_path / name).write_text("earlier")
    with start_command(
        *track_arguments, option, tmp_path / name, max_file_bytes=max_file_bytes
    ) as process:
        errors = process.communicate()[1]
    assert process.returncode == 1 and "File too large" in errors and "Traceback" not in errors
    assert (tmp_path / name).read_text() == "earlier"
    partial_path = tmp_path / name.replace(".", ".partial.")
    assert str(partial_path) in errors
    assert (len(read_rows(partial_path)) if option == "--out" else count_frames(partial_path)) >= 25


def test_train_reports_full_disk_in_one_line(sequence_directory, tmp_path):
    arguments = "train", "finetune", "--data", sequence_directory, "--steps", 1, "--out", tmp_path
    with start_command(*arguments, max_file_bytes=100_000) as process:
        errors = process.communicate()[1]
    assert process.returncode == 1 and "Traceback" not in errors
    assert "File too large" in errors.splitlines()[-1] and "state.pt" in errors


def test_track_writes_to_piped_stdout_and_stores_no_device_id(sequence_directory, tmp_path):
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))
    }
    environment["HOME"] = str(tmp_path)
    with start_command(
        "track", sequence_directory, "--out", "/dev/stdout", "--fps", 10, env=environment
    ) as process:
        lines = process.communicate()[0].splitlines()
    assert (process.returncode, len(lines), lines[-1].split(",")[7]) == (0, 25, "2.3000")
    assert not list(tmp_path.iterdir())


def test_export_replaces_bundle_with_finder_metadata(cli, lite_copy):
    (lite_copy / ".DS_Store").write_bytes(b"\0")
    assert cli("export", "lite", "--no-int8", "--out", lite_copy).status == 0
    assert not list(lite_copy.glob("*int8*"))
