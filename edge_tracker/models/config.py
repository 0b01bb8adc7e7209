"""The architecture and hyperparameters of a network, as stored in its checkpoint."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from edge_tracker.geometry.crop import CropConfig
from edge_tracker.utils.config_parsing import check_condition, parse_config


@dataclass(frozen=True)
class ModelConfig:
    architecture: str
    template_size: int = 128
    search_size: int = 256

    def __post_init__(self) -> None:
        check_condition(
            all(size % 32 == 0 and 64 <= size <= 1024 for size in self.crop_sizes),
            "template_size and search_size must be multiples of 32, from 64 to 1024",
        )

    @property
    def crop_sizes(self) -> tuple[int, int]:
        return self.template_size, self.search_size

    @property
    def template_crop(self) -> CropConfig:
        return CropConfig(self.template_size, 2.0)

    def get_search_crop(self, size: int = 0) -> CropConfig:
        """Keep the template's scale, so a smaller `size` has less context. 0 is `search_size`."""
        size = size or self.search_size
        return CropConfig(size, size / self.template_crop.target_pixels)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class LiteConfig(ModelConfig):
    template_size: int = 96
    search_size: int = 160
    # MobileNet's squeeze-and-excite layers. They are half of the nodes and do not improve matching.
    gates: bool = True
    # Correlate the initial and dynamic templates separately, instead of their mean.
    recent_kernel: bool = False
    # Use ReLU, which backends fuse better than hard swish, and drop a block and a skip connection.
    slim: bool = False
    # Drop the backbone's last block, half its expanded channels, and 3/8 of the head's coarse ones.
    pruned: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_condition(not (self.pruned and self.gates), "pruned = true needs gates = false")


@dataclass(frozen=True)
class EmtConfig(ModelConfig):
    fusion: Literal["emaf", "add", "mean", "max"] = "emaf"
    template_tokens: int = 16
    owa_modules: int = 2
    ffn_width: int = 2048

    def __post_init__(self) -> None:
        super().__post_init__()
        check_condition(1 <= self.template_tokens <= 64, "template_tokens must be from 1 to 64")
        check_condition(1 <= self.owa_modules <= 8, "owa_modules must be from 1 to 8")
        check_condition(1 <= self.ffn_width <= 8192, "ffn_width must be from 1 to 8192")


@dataclass(frozen=True)
class BfTransConfig(ModelConfig):
    backbone_width: float = 0.5
    forward_fusion: bool = True
    backward_fusion: bool = True
    tape: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_condition(
            self.backbone_width in (0.5, 0.75, 1.0), "backbone_width must be 0.5, 0.75 or 1.0"
        )


_CONFIG_CLASSES = {"lite": LiteConfig, "emt": EmtConfig, "bftrans": BfTransConfig}


def parse_model_config(values: dict[str, Any]) -> ModelConfig:
    """Raises ValueError for an unknown architecture or key, or an invalid value."""
    config_class = _CONFIG_CLASSES.get(str(values.get("architecture")))
    if config_class is None:
        raise ValueError(f"model.architecture must be one of {', '.join(_CONFIG_CLASSES)}")
    return parse_config(config_class, values, "model.")
