"""Training recipes: a model and a list of stages. The field names are the TOML keys."""

import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from edge_tracker.datasets.annotations import read_text
from edge_tracker.errors import DataError
from edge_tracker.models.untuned_configs import UNTUNED_CONFIGS
from edge_tracker.pretrained import DEFAULT_MODEL
from edge_tracker.utils.config_parsing import check_condition, parse_config

RECIPE_DIRECTORY = Path(__file__).parent / "recipes"


@dataclass(frozen=True)
class PairProbabilities:
    """Sampling probabilities. The first three are renormalized over the sources that have data."""

    video: float = 0.35
    boxed_stills: float = 0.17
    masked_stills: float = 0.48
    absent: float = 0.14
    # The probability that the target in a COCO image is only a part of the annotated object.
    parts: float = 0.0
    # The probabilities of a burned-in symbol, a gradual occluder and a drifted dynamic template.
    overlay: float = 0.1
    occluder: float = 0.08
    drifted: float = 0.04
    max_frame_gap: int = 1000
    # Factors on the probability of sequences, by a glob pattern on their names.
    sequence_weights: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_condition(
            all(
                0 <= value <= 1
                for name, value in vars(self).items()
                if name not in ("max_frame_gap", "sequence_weights")
            ),
            "the probabilities in pairs must be from 0 to 1",
        )
        check_condition(self.max_frame_gap > 0, "max_frame_gap must be positive")
        check_condition(
            all(weight > 0 for weight in self.sequence_weights.values()),
            "sequence_weights must be positive",
        )


@dataclass(frozen=True)
class Stage:
    steps: int
    rate: float
    templates: int = 8
    searches_per_template: int = 2
    # The number of templates per batch that are blended with a dynamic template, as in tracking.
    refreshed: int = 0
    objective: Literal["gaussian", "emt-paper", "bftrans-paper", "distil"] = "gaussian"
    # Learning rates by parameter name prefix. The longest prefix applies, and 0 freezes.
    rates: dict[str, float] = field(default_factory=dict)
    # [fraction of the stage, learning rate factor] points, linearly interpolated.
    schedule: list[list[float]] = field(
        default_factory=lambda: [[0, 0.02], [0.01, 1], [0.4, 1], [1, 0]]
    )
    weight_decay: float = 0.03
    search_size: int = 0
    ffn_units: int = 0
    pairs: PairProbabilities = field(default_factory=PairProbabilities)

    def __post_init__(self) -> None:
        counts = (self.steps, self.templates, self.searches_per_template)
        check_condition(
            min(counts) > 0, "steps, templates and searches_per_template must be positive"
        )
        check_condition(
            0 <= self.refreshed <= self.templates, "refreshed must be from 0 to templates"
        )
        check_condition(min([self.rate, *self.rates.values()]) >= 0, "rates must not be negative")
        check_condition(self.search_size >= 0 and self.search_size % 32 == 0,
                "search_size must be a multiple of 32")  # fmt: skip
        check_condition(
            bool(self.schedule)
            and all(len(point) == 2 for point in self.schedule)
            and self.schedule == sorted(self.schedule, key=lambda point: point[0]),
            "schedule must be [fraction, factor] pairs in ascending order of fraction",
        )

    def get_learning_rate(self, parameter_name: str) -> float:
        prefixes = [prefix for prefix in self.rates if parameter_name.startswith(prefix)]
        return self.rates[max(prefixes, key=len)] if prefixes else self.rate

    def get_schedule_factor(self, step: int) -> float:
        fractions, factors = zip(*self.schedule, strict=True)
        return float(np.interp(step / self.steps, fractions, factors))


@dataclass(frozen=True)
class Recipe:
    stages: list[Stage]
    model: dict[str, Any] = field(default_factory=dict)
    # "imagenet", "random", a pretrained model's name, or a checkpoint's path.
    start: str = "imagenet"
    teacher: str = "lite"
    seed: int = 0
    # The fraction of `start`'s weights in the final ones, which limits forgetting.
    start_fraction: float = 0.0
    # Tracking settings to store with the weights. They override measured and inherited values.
    tuning: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_condition(bool(self.stages), "at least one [[stages]] table is required")
        check_condition(self.seed >= 0, "seed must not be negative")
        check_condition(0 <= self.start_fraction < 1, "start_fraction must be from 0 to under 1")
        check_condition(
            not (self.start_fraction and self.start in ("imagenet", "random")),
            "start_fraction needs a checkpoint as start",
        )
        UNTUNED_CONFIGS[DEFAULT_MODEL].apply_overrides(self.tuning, "tuning.")  # validates the keys

    @property
    def steps(self) -> int:
        return sum(stage.steps for stage in self.stages)

    def scale_steps(self, steps: int) -> Self:
        """Return a copy with the stages scaled proportionally to about `steps` in total."""
        stages = [
            replace(stage, steps=max(1, round(stage.steps * steps / self.steps)))
            for stage in self.stages
        ]
        return replace(self, stages=stages)


def list_recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPE_DIRECTORY.glob("*.toml"))


def load_recipe(recipe: str) -> Recipe:
    """Load a built-in recipe by name, or a TOML file. Raises DataError if missing or invalid."""
    path = RECIPE_DIRECTORY / f"{recipe}.toml" if recipe in list_recipe_names() else Path(recipe)
    if not path.is_file():
        raise DataError(
            f"No recipe {recipe}. Name a TOML file, or {', '.join(list_recipe_names())}."
        )
    try:
        return parse_config(Recipe, tomllib.loads(read_text(path)))
    except ValueError as error:
        raise DataError(f"{path}: {error}. Correct the recipe; see docs/training.md.") from error
