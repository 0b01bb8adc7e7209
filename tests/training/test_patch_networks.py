import numpy as np
import pytest
import torch
from helpers import assert_one_line_error

from edge_tracker import Box
from edge_tracker.bundle.storage import read_bundle
from edge_tracker.geometry.crop import extract_box_patch
from edge_tracker.inference.extent import ExtentEstimator
from edge_tracker.inference.validation import ValidatedFrame
from edge_tracker.inference.verifier import NetworkVerifier
from edge_tracker.models.checkpoint import load_checkpoint
from edge_tracker.models.verifier import VerifierNetwork
from edge_tracker.training.extent import ExtentBatch, ExtentObjective
from edge_tracker.training.objectives import IdentityObjective


@pytest.mark.parametrize(
    ("directions", "expected_accuracy"),
    [([0, 0, 0, 1, 1], 1), ([0, 0, 0, 0, 0], 0.5), ([0, 1, 2, 3, 3], 0.5)],
)
def test_identity_objective_needs_similar_views_and_dissimilar_negatives(
    directions, expected_accuracy
):
    embeddings = torch.eye(8)[torch.tensor([directions]) + torch.tensor([[0], [4]])]
    loss, accuracy = IdentityObjective(torch.nn.Identity())(embeddings)
    assert accuracy == expected_accuracy
    assert loss < 0.05 if expected_accuracy == 1 else loss > 5


def test_trained_verifier_matches_pytorch_and_travels_in_bundle(cli, data_directory, tmp_path):
    arguments = "train", "verifier", "--data", data_directory, "--steps", 2, "--out"
    assert cli(*arguments, tmp_path / "run").status == 0
    path, network = (
        tmp_path / "run" / "verifier.onnx",
        VerifierNetwork(load_checkpoint("lite").network.backbone).eval(),
    )
    network.load_state_dict(torch.load(tmp_path / "run" / "state.pt")["network"])
    image, box = np.random.default_rng(0).integers(0, 255, (60, 80, 3), np.uint8), Box(9, 9, 30, 20)
    with torch.no_grad():
        expected = network(torch.from_numpy(extract_box_patch(image, box))[None])[0]
    embedding = NetworkVerifier(path).embed_box(ValidatedFrame(image, None), box)
    np.testing.assert_allclose(embedding, expected / expected.norm(), atol=1e-4)

    outcome = cli("export", "lite", "--no-int8", "--verifier", path, "--out", tmp_path / "bundle")
    assert outcome.status == 0
    assert read_bundle(tmp_path / "bundle").get_verifier_path().read_bytes() == path.read_bytes()
    assert_one_line_error(cli(*arguments, tmp_path / "other", "--from", "bftrans"), "from a lite")


def test_extent_objective_scores_iou_of_predicted_box():
    distances = torch.tensor([[1.0, 0.5, 1.0, 0.5]])
    output = torch.tensor([[1.0, 0.5, 0.5, 0.5, 1.0]]).log()
    patches = torch.zeros(1, 3, 4, 4)
    assert ExtentObjective(lambda _: output)(ExtentBatch(patches, distances))[1] == pytest.approx(
        0.75
    )


def test_trained_extent_network_runs_in_estimator(cli, data_directory, tmp_path):
    assert (
        cli("train", "extent", "--data", data_directory, "--steps", 2, "--out", tmp_path).status
        == 0
    )
    frame = ValidatedFrame(np.zeros((90, 120, 3), np.uint8))
    x, y, w, h = ExtentEstimator(tmp_path / "extent.onnx").estimate_box(frame, 60, 40)
    assert x < 60 < x + w and y < 40 < y + h
