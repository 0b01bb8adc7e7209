"""Model configs that the network and checkpoint tests both cover."""

import torch

from edge_tracker.models.checkpoint import (
    build_network,
)
from edge_tracker.models.config import parse_model_config

VARIANTS = [
    {"architecture": "lite"},
    {"architecture": "lite", "gates": False, "recent_kernel": True},
    {"architecture": "lite", "gates": False, "slim": True},
    {"architecture": "lite", "gates": False, "slim": True, "pruned": True},
    {"architecture": "emt", "owa_modules": 1, "template_tokens": 4, "ffn_width": 64},
    {"architecture": "emt", "template_tokens": 32, "ffn_width": 64},
    {"architecture": "bftrans"},
    {"architecture": "bftrans", "tape": False},
    {"architecture": "bftrans", "forward_fusion": False},
    {"architecture": "bftrans", "backward_fusion": False, "backbone_width": 1.0},
]


def create_network(**config):
    torch.manual_seed(0)
    return build_network(parse_model_config(config))
