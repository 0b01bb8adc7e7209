"""The manifest's schema, whose field names are the keys of manifest.json."""

from dataclasses import dataclass, field
from typing import Any, Dict, List, Optional

from edge_tracker.config import TrackerConfig
from edge_tracker.geometry.crop import CropConfig
from edge_tracker.utils.config_parsing import check_condition

FORMAT_VERSION = 5
PRECISIONS = ("fp32", "fp16", "int8")
GRAPHS = ("template", "search")
# The initial template's weight in a blend, for a tensor that is not in `first_view_shares`.
DEFAULT_INITIAL_TEMPLATE_WEIGHT = 0.5
# Mark calibrations that predate stable tensor names. A partial one lacks some layers' ranges.
LEGACY_FINGERPRINT = "legacy"
PARTIAL_LEGACY_FINGERPRINT = "legacy-partial"


@dataclass(frozen=True)
class Tolerance:
    """The maximum allowed difference from the reference outputs."""

    score: float
    box_pixels: float


@dataclass(frozen=True)
class PrunedNeurons:
    """Hidden-layer neurons that are replaced by their mean activations."""

    indices: List[int]
    means: List[float]


@dataclass(frozen=True)
class Calibration:
    """The result of INT8 calibration.

    Attributes:
        ranges: each tensor's minimum and maximum, by graph and tensor name.
        float_layers: the nodes that are excluded from quantization.
        idle_units: the neurons that are pruned from the search graph, by layer.
        fingerprint: identifies the graphs that were calibrated.
    """

    ranges: Dict[str, Dict[str, List[float]]]
    float_layers: List[str]
    idle_units: Dict[str, PrunedNeurons]
    fingerprint: str


@dataclass(frozen=True)
class Manifest:
    """All that the runtime needs to run a model. It never branches on the model's name.

    Attributes:
        model: the network's configuration.
        template, search: each graph's crop configuration.
        grid: the side of the score map, in cells.
        stride: the crop pixels per cell.
        template_tensors: the shapes of the template graph's outputs.
        compared_tensors: the template tensors that serve as appearance embeddings.
        preferred_precision: the default precision, by backend.
        tolerances: the allowed output error, by precision.
        first_view_shares: the initial template's weight in a blend, by template tensor.
        files: each file's SHA-256, by file name.
    """

    model: Dict[str, Any]
    template: CropConfig
    search: CropConfig
    grid: int
    stride: int
    uses_depth: bool
    template_tensors: Dict[str, List[int]]
    compared_tensors: List[str]
    tuning: TrackerConfig
    preferred_precision: Dict[str, str]
    tolerances: Dict[str, Tolerance]
    first_view_shares: Dict[str, float] = field(default_factory=dict)
    calibration: Optional[Calibration] = None
    files: Dict[str, str] = field(default_factory=dict)
    padding: str = "replicate"
    format_version: int = FORMAT_VERSION

    def __post_init__(self) -> None:
        check_condition(self.padding == "replicate", "padding must be 'replicate'")

    @property
    def name(self) -> str:
        return str(self.model.get("architecture", "model"))

    def get_crop_shapes(self, graph: str) -> Dict[str, List[int]]:
        """Return the shapes of the inputs that the host fills. All but `color` are float32."""
        size = self.template.size if graph == "template" else self.search.size
        shapes = {"color": [1, size, size, 3]}
        if self.uses_depth:
            shapes.update(depth=[1, size, size], distance=[1])
        if graph == "template":
            shapes["box_size"] = [1, 2]
        return shapes

    def get_input_shapes(self, graph: str) -> Dict[str, List[int]]:
        return {
            **self.get_crop_shapes(graph),
            **(self.template_tensors if graph == "search" else {}),
        }

    def get_output_shapes(self, graph: str) -> Dict[str, List[int]]:
        if graph == "template":
            return self.template_tensors
        return {"scores": [1, self.grid, self.grid], "boxes": [1, 4, self.grid, self.grid]}
