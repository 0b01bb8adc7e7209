import socket
import subprocess
import sys

import torch

from edge_tracker.models.checkpoint import load_checkpoint
from edge_tracker.training.batches import StageBatches
from edge_tracker.training.distributed import DistributedContext
from edge_tracker.training.image_cache import ImageCache
from edge_tracker.training.objectives import TrackingObjective
from edge_tracker.training.recipe import load_recipe
from edge_tracker.training.sampler import PairSampler
from edge_tracker.training.trainer import MAX_GRADIENT_NORM


def test_distributed_training_averages_gradients_and_resumes(
    data_directory, dataset, tmp_path, monkeypatch
):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))  # loopback
    text = 'start = "lite"\n[[stages]]\nsteps = 1\nrate = 1e-3\ntemplates = 4\nrefreshed = 1\n'
    (tmp_path / "recipe.toml").write_text(text + "search_size = 96\n")
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    command += ["--local-addr", "127.0.0.1", "--standalone", "-m", "edge_tracker", "train"]
    command += [
        "recipe.toml",
        "--data",
        data_directory,
        "--out",
        "run",
        "--device",
        "cpu",
        "--no-int8",
    ]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert process.returncode == 0, process.stderr
    assert process.stdout.count("Wrote") == process.stderr.count("step 1/1") == 1

    recipe = load_recipe(str(tmp_path / "recipe.toml"))
    network, (stage,) = load_checkpoint("lite").network.train(), recipe.stages
    sampler = PairSampler(dataset, stage.pairs, False, ImageCache(0))
    for rank in range(2):
        rank_batch = StageBatches(
            sampler, network.config, stage, (0, 0), DistributedContext(rank, 2)
        )[0]
        assert len(rank_batch.searches.box) == 4
        (TrackingObjective(network, stage)(rank_batch)[0] / 2).backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), MAX_GRADIENT_NORM)
    parameter_states = torch.load(tmp_path / "run" / "state.pt")["optimiser"]["state"].values()
    (momentum,) = (
        state["exp_avg"] for state in parameter_states if state["exp_avg"].shape == (4, 32, 1, 1)
    )
    torch.testing.assert_close(momentum, network.head.sides.weight.grad / 10, atol=1e-5, rtol=0.01)

    resumed_process = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, timeout=300
    )
    assert resumed_process.returncode == 0 and "Resuming at step 1" in resumed_process.stderr
