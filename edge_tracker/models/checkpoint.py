"""Checkpoints: safetensors in FP16, with the configuration and INT8 ranges as metadata."""

from __future__ import annotations

import hashlib
import json
import zipfile
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from edge_tracker import pretrained
from edge_tracker.bundle.migrations import apply_migrations
from edge_tracker.config import TrackerConfig
from edge_tracker.errors import ModelError
from edge_tracker.models.base import Network
from edge_tracker.models.bftrans import BfTrans
from edge_tracker.models.blocks import CORRELATION_GRID_SIZE
from edge_tracker.models.config import ModelConfig, parse_model_config
from edge_tracker.models.emt import Emt
from edge_tracker.models.lite import COARSE_CHANNELS, Lite
from edge_tracker.models.migrations import CHECKPOINT_MIGRATIONS
from edge_tracker.models.untuned_configs import UNTUNED_CONFIGS
from edge_tracker.utils.config_parsing import parse_config
from edge_tracker.utils.files import write_file_atomically

FORMAT_VERSION = 6
_METADATA_KEY = "edge_tracker"
_NETWORK_CLASSES: dict[str, Any] = {"lite": Lite, "emt": Emt, "bftrans": BfTrans}


@dataclass
class Checkpoint:
    """A network with its complete tracking settings, and its INT8 calibration if it has one."""

    network: Network
    tracker_config: TrackerConfig
    calibration: dict[str, Any] | None = None
    preferred_precision: dict[str, str] = field(default_factory=dict)


def create_untuned_checkpoint(network: Network) -> Checkpoint:
    return Checkpoint(network, UNTUNED_CONFIGS[network.config.architecture])


def build_network(config: ModelConfig) -> Network:
    return _NETWORK_CLASSES[config.architecture](config)


def save_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    tensors = {
        name: _convert_for_storage(value) for name, value in checkpoint.network.state_dict().items()
    }
    metadata = {
        "format_version": FORMAT_VERSION,
        "config": checkpoint.network.config.to_dict(),
        "tuning": asdict(checkpoint.tracker_config),
        "calibration": checkpoint.calibration,
        "preferred_precision": checkpoint.preferred_precision,
    }
    metadata["sha256"] = _compute_digest(tensors, metadata)
    write_file_atomically(
        path, safetensors.torch.save(tensors, {_METADATA_KEY: json.dumps(metadata)})
    )


def load_checkpoint(model: str | Path) -> Checkpoint:
    """Load a pretrained model by name, a checkpoint, or a `state_dict` saved by `torch.save`.

    The network is in eval mode. Raises ModelError if the file is missing, corrupt, of a newer
    format, or of an unknown architecture.
    """
    path = pretrained.get_checkpoint_path(model)
    if not path.is_file():
        raise ModelError(
            f"{model} is neither a checkpoint file nor a pretrained model. "
            f"Name a file, or one of {', '.join(pretrained.MODEL_NAMES)}."
        )
    with torch.random.fork_rng(devices=[]):  # weight initialization advances the global RNG
        if path.suffix == ".safetensors":
            checkpoint = _load_safetensors(path)
        else:
            checkpoint = create_untuned_checkpoint(
                _build_network_from_state(path, _load_pickle(path))
            )
    checkpoint.network.eval()
    return checkpoint


def _convert_for_storage(value: Tensor) -> Tensor:
    value = value.detach().cpu().contiguous()
    # Vectors stay in FP32: BatchNorm statistics can overflow FP16, and vectors are small.
    return value.half() if value.is_floating_point() and value.ndim > 1 else value


def _compute_digest(tensors: dict[str, Tensor], metadata: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].numpy().tobytes())
    return digest.hexdigest()


def _create_corruption_error(path: Path, cause: object) -> ModelError:
    return ModelError(f"{path} is corrupt or not a checkpoint ({cause}). Copy or save it again.")


def _load_safetensors(path: Path) -> Checkpoint:
    try:
        with safetensors.safe_open(path, "pt") as file:
            file_metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if _METADATA_KEY not in file_metadata:
            return create_untuned_checkpoint(_build_network_from_state(path, tensors))
        metadata = json.loads(file_metadata[_METADATA_KEY])
        if metadata["format_version"] > FORMAT_VERSION:
            raise ModelError(
                f"{path} has format version {metadata['format_version']}, newer than this "
                f"release's {FORMAT_VERSION}. Upgrade edge-tracker."
            )
        if metadata.pop("sha256") != _compute_digest(tensors, metadata):
            raise _create_corruption_error(path, "its content does not match its checksum")
        apply_migrations(metadata, CHECKPOINT_MIGRATIONS)
        network = build_network(parse_model_config(metadata["config"]))
        network.load_state_dict(tensors)
        return Checkpoint(
            network,
            parse_config(TrackerConfig, metadata["tuning"], "tuning."),
            metadata["calibration"],
            metadata["preferred_precision"],
        )
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, RuntimeError) as error:
        raise _create_corruption_error(path, str(error).splitlines()[0]) from error


def _load_pickle(path: Path) -> dict[str, Tensor]:
    try:
        with zipfile.ZipFile(path) as archive:  # torch.load skips the archive's checksums
            if archive.testzip():
                raise ValueError
        content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # corrupt archives and pickles have no common exception type
        raise _create_corruption_error(
            path, "it is truncated or modified, or contains objects other than tensors"
        ) from error
    if isinstance(content, dict):
        content = content.get("state_dict", content)
    if not isinstance(content, dict) or not all(map(torch.is_tensor, content.values())):
        raise _create_corruption_error(path, "it is not a state_dict")
    return content


def _infer_config(state: dict[str, Tensor]) -> dict[str, Any]:
    """Infer the model config from tensor names and shapes. Crop sizes keep their defaults."""

    def has_prefix(prefix: str) -> bool:
        return any(name.startswith(prefix) for name in state)

    if has_prefix("sparsifier."):
        if not has_prefix("fusion.emaf."):
            raise ValueError("its fusion rule is unknown; store it with save_checkpoint")
        return {
            "architecture": "emt",
            "template_tokens": len(state["sparsifier.queries"]),
            "owa_modules": sum(name.endswith("null_logit") for name in state) - 1,
            "ffn_width": len(state["search_blocks.0.feed_forward.expand.bias"]),
        }
    if has_prefix("shallow_neck."):
        return {
            "architecture": "bftrans",
            "backbone_width": state["shallow_neck.0.weight"].shape[1] / 256,
            "forward_fusion": has_prefix("forward_stream."),
            "backward_fusion": has_prefix("backward_stream."),
            "tape": any(".tape." in name for name in state),
        }
    return {
        "architecture": "lite",
        "gates": any(".se." in name for name in state),
        "recent_kernel": state["join.0.weight"].shape[1] > 2 * CORRELATION_GRID_SIZE**2,
        "slim": not has_prefix("backbone.blocks.2.2."),
        "pruned": len(state["head.context.bias"]) < COARSE_CHANNELS,
    }


def _build_network_from_state(path: Path, state: dict[str, Tensor]) -> Network:
    if all(name.startswith("module.") for name in state):  # saved through DataParallel
        state = {name[len("module.") :]: value for name, value in state.items()}
    try:
        network = build_network(parse_model_config(_infer_config(state)))
        network.load_state_dict(state)
    except (KeyError, ValueError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:160]
        raise ModelError(
            f"{path} does not match lite, emt or bftrans ({cause}). "
            "Use weights trained with this package's models."
        ) from error
    if not all(value.isfinite().all() for value in state.values()):
        raise _create_corruption_error(path, "some weights are not finite")
    return network
