"""Atomic replacement of files and directories."""

import pytest

from edge_tracker.utils.files import replace_directory_atomically, replace_file_atomically


def test_failed_replacement_preserves_original(tmp_path):
    (tmp_path / "directory").mkdir()
    original_path = tmp_path / "directory" / "file"
    original_path.write_text("old")
    with pytest.raises(ZeroDivisionError), replace_file_atomically(original_path) as temporary_path:
        temporary_path.write_text("new")
        raise ZeroDivisionError
    with pytest.raises(ZeroDivisionError), replace_directory_atomically(
        original_path.parent
    ) as temporary_path:
        (temporary_path / "file").write_text("new")
        raise ZeroDivisionError
    assert sorted(tmp_path.rglob("*")) == [original_path.parent, original_path]
    assert original_path.read_text() == "old"
