from dataclasses import replace

import pytest
from helpers import assert_one_line_error

from edge_tracker.models.checkpoint import load_checkpoint
from edge_tracker.training.initialization import blend_initial_weights
from edge_tracker.training.recipe import load_recipe


def test_pipeline_fine_tunes_and_calibrates(cli, data_directory, tmp_path):
    outcome = cli("train", "finetune", "--data", data_directory, "--out", tmp_path, "--steps", 2)
    assert "step 2/2" in outcome.err
    tuned, start = load_checkpoint(tmp_path / "model.safetensors"), load_checkpoint("lite")
    change = (tuned.network.head.score.weight - start.network.head.score.weight).abs().max()
    assert 0 < change < 0.01
    assert tuned.calibration["ranges"].keys() == {"template", "search"}
    second_outcome = cli(
        "train",
        "finetune",
        "--data",
        data_directory,
        "--out",
        tmp_path,
        "--from",
        tmp_path / "model.safetensors",
    )
    assert_one_line_error(second_outcome, "is an input")


def test_pipeline_does_not_overwrite_checkpoint_without_state(cli, data_directory, tmp_path):
    checkpoint_path = tmp_path / "model.safetensors"
    checkpoint_path.write_bytes(b"another model")
    outcome = cli("train", "finetune", "--data", data_directory, "--out", tmp_path)
    assert_one_line_error(outcome, "without a state.pt", "--out")
    assert outcome.status == 2
    assert checkpoint_path.read_bytes() == b"another model"


def test_start_fraction_averages_weights():
    network, recipe = (
        load_checkpoint("lite").network,
        replace(load_recipe("finetune"), start_fraction=0.25),
    )
    expected = network.head.score.bias.item() + 0.75
    network.head.score.bias.data += 1
    blend_initial_weights(network, recipe)
    assert network.head.score.bias.item() == pytest.approx(expected)
