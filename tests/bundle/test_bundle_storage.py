"""Reading and writing bundle directories."""

import json
from dataclasses import replace

import pytest

from edge_tracker import BackendError, InputError, ModelError, Tracker
from edge_tracker.bundle.registry import open_bundle
from edge_tracker.bundle.storage import read_bundle, write_bundle

FILE_NAMES = sorted(path.name for path in open_bundle("lite").list_files())


def read_file_contents(bundle):
    return {name: (bundle.directory / name).read_bytes() for name in bundle.manifest.files}


@pytest.mark.parametrize("name", FILE_NAMES)
@pytest.mark.parametrize("corruption", ["truncate", "flip bit", "delete"])
def test_corrupt_file_raises_with_its_name(lite_copy, name, corruption):
    path = lite_copy / name
    content = bytearray(path.read_bytes())
    path.unlink()
    if corruption == "flip bit":
        content[content.index(b"1", len(content) // 2)] ^= 2
    if corruption != "delete":
        path.write_bytes(content[: len(content) // 2] if corruption == "truncate" else content)
    with pytest.raises(ModelError, match=name):
        Tracker(lite_copy)


def test_newer_format_raises_with_upgrade_hint(lite_copy):
    (lite_copy / "manifest.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ModelError, match=r"version 99.*Upgrade"):
        Tracker(lite_copy)


def test_read_bundle_accepts_bom_and_crlf(lite_copy):
    path = lite_copy / "manifest.json"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_bundle(lite_copy).manifest == open_bundle("lite").manifest


def test_graph_shape_mismatch_raises_on_load(lite_copy):
    bundle = read_bundle(lite_copy)
    write_bundle(lite_copy, replace(bundle.manifest, grid=16), read_file_contents(bundle))
    with pytest.raises(ModelError, match=r"boxes with shape.*manifest specifies \[1, 4, 16, 16\]"):
        Tracker(lite_copy, "onnxruntime")


def test_missing_precision_raises_without_fallback(lite_copy):
    bundle = read_bundle(lite_copy)
    files = {
        name: content for name, content in read_file_contents(bundle).items() if "int8" not in name
    }
    write_bundle(lite_copy, bundle.manifest, files)
    with pytest.raises(BackendError, match="edge-tracker calibrate"):
        Tracker(lite_copy, "onnxruntime", "int8")


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json"])
def test_write_bundle_preserves_unrelated_files(tmp_path, name):
    (tmp_path / name).write_text("user content")
    bundle = open_bundle("lite")
    with pytest.raises(InputError, match=name):
        write_bundle(tmp_path, bundle.manifest, read_file_contents(bundle))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["user content"]
