"""The network interface that the trainer and the exporter use for every architecture."""

from __future__ import annotations

from typing import NamedTuple

import timm
import torch
from torch import Tensor, nn

from edge_tracker.errors import ModelError
from edge_tracker.models.config import ModelConfig

Template = dict[str, Tensor]


class Crops(NamedTuple):
    """BGR uint8 [B, S, S, 3], depth [B, S, S] and the last target distance [B], both in meters."""

    color: Tensor
    depth: Tensor | None = None
    distance: Tensor | None = None


class Prediction(NamedTuple):
    """Score logits [B, G, G], and each cell's box [B, 4, G, G] as x1, y1, x2, y2 in crop pixels."""

    logits: Tensor
    boxes: Tensor


class Network(nn.Module):
    stride: int
    uses_depth = False
    # Names of the template tensors whose cosine similarity compares two appearances.
    embedding_tensor_names: tuple[str, ...]
    backbone: nn.Module
    backbone_name: str

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        # Non-default weights of the initial template against the dynamic one, by tensor name.
        self.initial_template_weights: dict[str, float] = {}

    def encode(self, crops: Crops, box_size: Tensor) -> Template:
        """Encode template crops. `box_size` [B, 2] is the centered target's w, h in crop pixels."""
        raise NotImplementedError

    def search(self, crops: Crops, template: Template) -> Prediction:
        """Score each cell of the search crops against the result of `encode`."""
        raise NotImplementedError

    def transfer_weights(self, other: Network) -> None:
        """Copy each weight of `other` that has the same name and shape in this network."""
        own_state = self.state_dict()
        matching_state = {
            name: value
            for name, value in other.state_dict().items()
            if name in own_state and value.shape == own_state[name].shape
        }
        self.load_state_dict(matching_state, strict=False)

    def load_imagenet_backbone(self) -> None:
        """Download timm's backbone weights. Raises ModelError if the download fails."""
        try:
            pretrained_model = timm.create_model(self.backbone_name, pretrained=True)
        except Exception as error:  # the hub client has no common exception type
            raise ModelError(
                f"Cannot download timm/{self.backbone_name} from huggingface.co "
                f"({type(error).__name__}). Check the network, or fine-tune a pretrained model."
            ) from error
        parameter_names = self.backbone.state_dict().keys()
        self.backbone.load_state_dict(
            {name: pretrained_model.state_dict()[name] for name in parameter_names}
        )
        stem = next(layer for layer in self.backbone.modules() if isinstance(layer, nn.Conv2d))
        with torch.no_grad():
            stem.weight.copy_(stem.weight.flip(1))  # RGB to BGR input, with no per-frame cost
