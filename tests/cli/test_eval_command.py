"""The eval command."""

import json

import pytest
from helpers import assert_one_line_error


def test_eval_writes_table_json_and_plots_and_matches_track(cli, sequence_directory, tmp_path):
    outcome = cli("eval", "lite", "--data", sequence_directory, "--out", tmp_path / "out")
    actual = json.loads((tmp_path / "out" / "scores.json").read_text())["clips"][
        sequence_directory.name
    ]
    assert actual["success"] > 0.65
    assert f"{actual['success']:.3f}" in outcome.out
    assert len(list((tmp_path / "out").glob("*.png"))) == 4
    cli("track", sequence_directory, "--out", tmp_path / "rows" / f"{sequence_directory.name}.csv")
    cli(
        "eval",
        "--results",
        tmp_path / "rows",
        "--data",
        sequence_directory,
        "--json",
        tmp_path / "b.json",
    )
    assert json.loads((tmp_path / "b.json").read_text())["overall"] == pytest.approx(
        actual, abs=0.01
    )


def test_eval_reads_external_result_files(cli, sequence_directory, tmp_path):
    lines = (sequence_directory / "groundtruth.txt").read_text().splitlines()
    name = sequence_directory.name
    (tmp_path / name).mkdir()
    (tmp_path / name / f"{name}_001.txt").write_text(
        "\n".join(["1", *lines[1:12], *["0,0,5,5"] * 12])
    )
    (tmp_path / name / f"{name}_001_confidence.value").write_text(
        "\n" + "0.9\n" * 11 + "0.1\n" * 12
    )
    arguments = ["eval", "--results", tmp_path, "--data", sequence_directory]
    cli(*arguments, "--json", tmp_path / "a.json")
    actual = json.loads((tmp_path / "a.json").read_text())["overall"]
    assert (actual["precision"], actual["false_lock_rate"]) == (0.5, 0.5)
    assert (actual["long_term_precision"], actual["long_term_recall"]) == pytest.approx((1, 0.5))
    assert_one_line_error(
        cli(*arguments, "--json", sequence_directory / "groundtruth.txt"), "is an input"
    )
    (tmp_path / f"{name}.txt").write_text("\n".join(lines[:5]))
    assert_one_line_error(cli(*arguments), "5 rows for 24")
