"""The pretrained models that are distributed with the package."""

from __future__ import annotations

from pathlib import Path

DIRECTORY = Path(__file__).parent
MODEL_NAMES = ("lite", "emt", "bftrans")
DEFAULT_MODEL = "lite"
VERIFIER_PATH = DIRECTORY / "verifier.onnx"
EXTENT_PATH = DIRECTORY / "extent.onnx"


def is_pretrained_name(model: str | Path) -> bool:
    """A bare name always refers to the pretrained model. Use ./lite for a directory."""
    return isinstance(model, str) and model in MODEL_NAMES


def get_checkpoint_path(model: str | Path) -> Path:
    return DIRECTORY / f"{model}.safetensors" if is_pretrained_name(model) else Path(model)
