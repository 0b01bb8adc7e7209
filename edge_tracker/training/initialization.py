"""Creates the network that a recipe starts from."""

from __future__ import annotations

from typing import Any

from edge_tracker.errors import DataError
from edge_tracker.models.base import Network
from edge_tracker.models.checkpoint import (
    Checkpoint,
    build_network,
    create_untuned_checkpoint,
    load_checkpoint,
)
from edge_tracker.models.config import parse_model_config
from edge_tracker.training.recipe import Recipe


def _build_recipe_network(values: dict[str, Any]) -> Network:
    try:
        return build_network(parse_model_config(values))
    except ValueError as error:
        raise DataError(f"In the recipe, {error}. See docs/models.md.") from error


def create_initial_checkpoint(recipe: Recipe) -> Checkpoint:
    """Return an uncalibrated checkpoint. Raises DataError if the recipe's [model] is invalid."""
    if recipe.start in ("imagenet", "random"):
        return create_untuned_checkpoint(_build_recipe_network(recipe.model))
    checkpoint = load_checkpoint(recipe.start)
    network, config = checkpoint.network, checkpoint.network.config.to_dict()
    requested_config = {**config, **recipe.model}
    if requested_config["architecture"] != config["architecture"]:
        raise DataError(
            f"The recipe's [model] does not describe {recipe.start}, which is {config}. "
            "Use the finetune recipe, or start from a matching checkpoint."
        )
    if requested_config != config:
        network = _build_recipe_network(requested_config)
        network.transfer_weights(checkpoint.network)
    return Checkpoint(network, checkpoint.tracker_config, None, checkpoint.preferred_precision)


def blend_initial_weights(network: Network, recipe: Recipe) -> None:
    """Move `network`'s weights toward those that `recipe` starts from, by its start_fraction."""
    initial_state = create_initial_checkpoint(recipe).network.state_dict()
    for name, value in network.state_dict().items():
        if value.is_floating_point():
            value.lerp_(initial_state[name].to(value.device), recipe.start_fraction)
