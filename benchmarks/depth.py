"""Depth ablation: in normal light, and with color underexposed after the first frame.

python benchmarks/depth.py emt:int8 --data val-rgbd
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Callable

import click
import numpy as np
import torch
from peers import open_tracker

from edge_tracker.cli.common import create_data_option, print_table
from edge_tracker.datasets.discovery import AnnotatedSequence, discover_sequences
from edge_tracker.evaluation.metrics import compute_metrics
from edge_tracker.evaluation.runner import evaluate_frames
from edge_tracker.models.checkpoint import load_checkpoint
from edge_tracker.models.emaf import encode_depth
from edge_tracker.sources.base import Frame


def _remove_depth(sequence: AnnotatedSequence) -> Iterator[Frame]:
    return (frame._replace(depth=None) for frame in sequence.source)


def _underexpose_frames(sequence: AnnotatedSequence, seed: int) -> Iterator[Frame]:
    rng = np.random.default_rng(seed)
    for index, frame in enumerate(sequence.source):
        dimmed = frame.color * 0.01 + rng.normal(4, 3, frame.color.shape)
        yield frame._replace(color=dimmed.clip(0, 255).astype(np.uint8)) if index else frame


@click.command(help="Evaluate TRACKER_SPEC, a pretrained RGB-D model and a precision.")
@click.argument("tracker_spec", default="emt:int8")
@create_data_option("Annotated sequences with depth.")
@click.option(
    "--seeds", "seed_count", type=click.IntRange(1), default=4, help="The number of noise seeds."
)
def main(tracker_spec: str, data: tuple[Path, ...], seed_count: int) -> None:
    tracker, sequences = open_tracker(tracker_spec, Path()), discover_sequences(*data)
    fusion = load_checkpoint(tracker_spec.split(":")[0]).network.get_submodule("fusion")
    backend, search, depth_weights = tracker._backend, tracker._backend.search, []

    @torch.no_grad()
    def search_and_record_weight(template: object) -> object:
        crop = {name: torch.from_numpy(array) for name, array in backend.search_inputs.items()}
        depth = encode_depth(crop["depth"], crop["distance"])
        depth_weights.append(
            fusion.emaf(fusion.color(crop["color"]), depth).softmax(1)[0, 1].item()
        )
        return search(template)

    backend.search = search_and_record_weight
    conditions: dict[str, Callable[[AnnotatedSequence], Iterator[Frame]]] = {
        "color only": _remove_depth,
        "color and depth": lambda sequence: iter(sequence.source),
        **{
            f"dark, seed {seed}": partial(_underexpose_frames, seed=seed)
            for seed in range(seed_count)
        },
    }
    rows = []
    for name, generate_frames in conditions.items():
        depth_weights.clear()
        metrics = compute_metrics(
            [
                evaluate_frames(tracker, sequence.name, generate_frames(sequence), sequence.boxes)
                for sequence in sequences
            ]
        )
        rows.append((name, metrics.success, metrics.false_lock_rate, np.median(depth_weights)))
    print_table(("", "AUC", "false positives", "median EMAF depth weight"), rows)


if __name__ == "__main__":
    main()
