import pytest
import timm
import torch
from network_variants import VARIANTS, create_network

from edge_tracker.models import blocks, owa
from edge_tracker.models.base import Crops
from edge_tracker.models.checkpoint import (
    build_network,
    load_checkpoint,
)
from edge_tracker.models.config import parse_model_config
from edge_tracker.models.emaf import encode_depth
from edge_tracker.models.mobilevit import TokenBlock

ABLATIONS = [
    *({"architecture": "emt", "fusion": rule, "ffn_width": 64} for rule in ("add", "mean", "max")),
    {"architecture": "bftrans", "forward_fusion": False, "backward_fusion": False},
]


def create_crops(size):
    color = torch.randint(0, 255, (2, size, size, 3), dtype=torch.uint8)
    return Crops(color, torch.rand(2, size, size) * 4, torch.tensor([2.0, 3.0]))


def count_parameters(network):
    return sum(parameter.numel() for parameter in network.parameters())


@pytest.mark.parametrize("config", VARIANTS + ABLATIONS, ids=str)
def test_network_uses_every_parameter(config):
    network = create_network(**config)
    template = network.encode(
        create_crops(network.config.template_size), torch.tensor([[40.0, 60]] * 2)
    )
    logits, boxes = network.search(create_crops(96), template)
    grid_size = 96 // network.stride
    assert (logits.shape, boxes.shape) == ((2, grid_size, grid_size), (2, 4, grid_size, grid_size))
    (logits.sum() + boxes.sum()).backward()
    unused_names = [
        name for name, parameter in network.named_parameters() if parameter.grad is None
    ]
    if config == ABLATIONS[-1]:  # the paper's baseline uses only the deep map
        unused_names = [name for name in unused_names if not name.startswith("shallow_")]
    assert unused_names == []


def test_emt_parameter_count_matches_paper():
    one_module_count, two_module_count = (
        count_parameters(create_network(architecture="emt", owa_modules=count)) for count in (1, 2)
    )
    assert two_module_count == pytest.approx(10.05e6, rel=0.02)
    assert two_module_count - one_module_count == pytest.approx(2.63e6, rel=0.005)


def test_search_block_matches_multi_head_attention():
    torch.manual_seed(0)
    block, reference = (
        owa.SearchBlock(16, 32),
        torch.nn.MultiheadAttention(256, 8, batch_first=True),
    )
    tokens, positions, cells = torch.randn(1, 16, 256), torch.randn(16, 256), torch.randn(1, 9, 256)
    with torch.no_grad():
        block.null_logit.fill_(-1e4)
        block.place_values.zero_()
        for part in ("weight", "bias"):
            layers = (block.query, block.key, block.value)
            joined = torch.cat([getattr(layer, part) for layer in layers])
            getattr(reference, f"in_proj_{part}").copy_(joined)
        reference.out_proj.load_state_dict(block.out.state_dict())
        expected = block.feed_forward(
            block.norm(cells + reference(cells, tokens + positions, tokens)[0])
        )
        folded = block(
            cells, torch.zeros(1), **block.fold_projections(tokens, positions, torch.zeros(1, 1))
        )
    torch.testing.assert_close(folded, expected, atol=1e-4, rtol=1e-4)


def test_token_block_matches_timm_mobilevit_block():
    torch.manual_seed(0)
    reference = timm.create_model("mobilevitv2_050").stages[2][1].eval()
    for module in reference.modules():
        if isinstance(module, torch.nn.GroupNorm):
            module.eps = blocks.NORM_EPSILON
    for parameter in reference.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    features, block = torch.randn(2, 128, 6, 6), TokenBlock(reference)
    assert block.state_dict().keys() == reference.state_dict().keys()
    torch.testing.assert_close(block(features), reference(features), atol=1e-4, rtol=1e-4)


def test_lite_transfer_weights_preserves_outputs():
    source = create_network(architecture="lite").eval()
    for name, parameter in source.named_parameters():
        if name.endswith("se.conv_expand.weight"):  # input-independent gates fold exactly
            parameter.data.zero_()
    template_crops, search_crops, box_size = (
        create_crops(96),
        create_crops(96),
        torch.tensor([[40.0, 60]] * 2),
    )
    expected = source.search(search_crops, source.encode(template_crops, box_size))
    variant = build_network(
        parse_model_config({"architecture": "lite", "gates": False, "recent_kernel": True})
    ).eval()
    variant.transfer_weights(source)
    torch.testing.assert_close(
        variant.search(search_crops, variant.encode(template_crops, box_size)), expected
    )


def test_lite_pruning_removes_unused_channels_exactly():
    config = {"architecture": "lite", "gates": False}
    source = create_network(**config).eval()
    consumer_names = ("conv_pwl", "down.1.branch.0", "context", "up.0.branch.0", "up.1.0")
    for name, parameter in source.named_parameters():
        if name.removesuffix(".weight").endswith(consumer_names):
            parameter.data[:, torch.arange(parameter.shape[1]) % 3 > 0] = 0
        elif name.startswith("backbone.blocks.3.1.bn3."):
            parameter.data.zero_()
    crops, box_size = create_crops(96), torch.tensor([[40.0, 60]] * 2)
    expected = source.search(crops, source.encode(crops, box_size))
    pruned = build_network(parse_model_config({**config, "pruned": True})).eval()
    assert count_parameters(pruned) < 0.6 * count_parameters(source)
    pruned.transfer_weights(source)
    torch.testing.assert_close(pruned.search(crops, pruned.encode(crops, box_size)), expected)


def test_lite_pruning_needs_folded_gates():
    with pytest.raises(ValueError, match="pruned = true needs gates = false"):
        parse_model_config({"architecture": "lite", "pruned": True})


def test_sample_box_features_covers_enlarged_box():
    centers = blocks.compute_cell_centers(torch.zeros(12, 12), 8)
    features = torch.cat([centers, torch.full((1, 1, 12, 12), 50.0)], 1)
    sampled = blocks.sample_box_features(features, torch.tensor([[24.0, 48.0]]), 8)[0]
    sample_positions = sampled[:, :2] / sampled[:, 2:] * 50
    torch.testing.assert_close(
        sample_positions[[0, 7, 63]], torch.tensor([[34.0, 20], [62, 20], [62, 76]])
    )


def test_encode_depth_is_scale_invariant_and_zeroes_invalid_depth():
    depth = torch.tensor([[[2.0, 2.1, 8.0, 0.0, torch.nan, torch.inf]]])
    encoded = encode_depth(depth, torch.tensor([2.0]))
    torch.testing.assert_close(encode_depth(depth * 5, torch.tensor([10.0])), encoded)
    assert encoded[0, :, 0, 0].tolist() == [2, 0, 0]
    assert not encoded[..., 3:].any()


def test_pretrained_emaf_favors_depth_only_when_underexposed(synthetic_sequence):
    fusion = load_checkpoint("emt").network.fusion
    frame, (x, y) = synthetic_sequence.frames[0], synthetic_sequence.boxes[0][:2].astype(int)
    window = slice(y - 50, y + 78), slice(x - 40, x + 88)
    color, depth = (
        torch.tensor(frame.color[window])[None],
        torch.tensor(frame.depth[window] / 1e3)[None],
    )

    def compute_depth_weight(color, depth):
        encoded = encode_depth(depth.float(), torch.tensor([18.5]))
        return fusion.emaf(fusion.color(color), encoded).softmax(1)[0, 1].item()

    assert compute_depth_weight(color, depth * 0) < 0.05 < compute_depth_weight(color, depth) < 0.3
    assert compute_depth_weight(color // 60, depth) > 0.6
