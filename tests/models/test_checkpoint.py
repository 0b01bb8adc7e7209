import json
from dataclasses import replace

import pytest
import safetensors
import safetensors.torch
import torch
from network_variants import VARIANTS, create_network

from edge_tracker import ModelError, pretrained
from edge_tracker.models.checkpoint import (
    FORMAT_VERSION,
    Checkpoint,
    load_checkpoint,
    save_checkpoint,
)
from edge_tracker.models.untuned_configs import UNTUNED_CONFIGS


@pytest.mark.parametrize("config", VARIANTS, ids=str)
def test_load_checkpoint_infers_variant_from_state_dict(config, tmp_path):
    network = create_network(**config)
    torch.save(network.state_dict(), tmp_path / "weights.pt")
    loaded = load_checkpoint(tmp_path / "weights.pt").network
    assert loaded.config == network.config
    torch.testing.assert_close(loaded.state_dict(), network.state_dict())


def test_checkpoint_round_trips_config_and_weights(tmp_path):
    network = create_network(architecture="lite", search_size=128)
    save_checkpoint(
        Checkpoint(network, config := replace(UNTUNED_CONFIGS["lite"], size_rate=0.2)),
        tmp_path / "a.safetensors",
    )
    loaded = load_checkpoint(tmp_path / "a.safetensors")
    assert (loaded.network.config, loaded.tracker_config) == (network.config, config)
    torch.testing.assert_close(
        loaded.network.state_dict(), network.state_dict(), atol=1e-4, rtol=1e-3
    )


@pytest.mark.parametrize("corruption", ["truncated", "weights", "metadata", "empty"])
def test_load_checkpoint_raises_for_corrupt_file(corruption, tmp_path):
    content = pretrained.get_checkpoint_path("lite").read_bytes()
    corrupt_content = {
        "truncated": content[:-100],
        "weights": content[:-1] + bytes([content[-1] ^ 1]),
        "metadata": content.replace(b'template_size\\": 96', b'template_size\\": 64'),
        "empty": b"",
    }[corruption]
    (tmp_path / "a.safetensors").write_bytes(corrupt_content)
    with pytest.raises(ModelError, match="corrupt"):
        load_checkpoint(tmp_path / "a.safetensors")


def test_load_checkpoint_raises_for_newer_format(tmp_path):
    metadata = {"edge_tracker": json.dumps({"format_version": FORMAT_VERSION + 1})}
    safetensors.torch.save_file({"a": torch.zeros(1)}, tmp_path / "a.safetensors", metadata)
    with pytest.raises(ModelError, match="Upgrade"):
        load_checkpoint(tmp_path / "a.safetensors")


def test_load_checkpoint_raises_for_invalid_pickle(tmp_path):
    path = tmp_path / "a.pt"
    torch.save(torch.nn.Linear(2, 2), path)
    with pytest.raises(ModelError, match="objects other than tensors"):
        load_checkpoint(path)
    torch.save(torch.nn.Linear(2, 2).state_dict(), path)
    with pytest.raises(ModelError, match="does not match lite"):
        load_checkpoint(path)
    torch.save(create_network(architecture="lite").state_dict(), path)
    content = path.read_bytes()
    for corrupt_content in (content[:-999], content[:700_000] + b"\1\2\3\4" + content[700_004:]):
        path.write_bytes(corrupt_content)
        with pytest.raises(ModelError, match="corrupt"):
            load_checkpoint(path)
