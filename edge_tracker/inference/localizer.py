"""Crops a frame, runs the backend, and decodes its outputs in frame coordinates."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import cv2
import numpy as np

from edge_tracker.backends.base import Backend, Template
from edge_tracker.bundle.manifest import Manifest
from edge_tracker.bundle.reference import Tensors
from edge_tracker.geometry.box import Box
from edge_tracker.geometry.crop import CropRegion
from edge_tracker.geometry.depth_alignment import UnalignedDepth
from edge_tracker.inference.contrast import has_contrast
from edge_tracker.inference.decoding import decode_peaks
from edge_tracker.inference.validation import ValidatedFrame

MIN_CONTRAST = 3  # gray levels


class Detection(NamedTuple):
    """The best box of one search, and its other peaks.

    `color_agreement` is 1 unless a color prior was applied. `score` is the confidence, weighted by
    the window and that prior.
    """

    box: Box
    confidence: float
    color_agreement: float = 1.0
    score: float = 0.0
    other_peaks: tuple[Detection, ...] = ()


class ColorPrior(Protocol):
    """Weights a search's scores by each cell's agreement, raised to `exponent`."""

    exponent: float

    def compute_agreement(self, crop: np.ndarray, box: Box) -> np.ndarray | None:
        """A value from 0 to 1 for each cell of the search grid, or None for no weighting."""


class SearchRequest(NamedTuple):
    """Find `template` in the search region around `box`. `window` multiplies the scores."""

    frame: ValidatedFrame
    box: Box
    template: Template
    distance: float | None
    window: np.ndarray | None
    color_prior: ColorPrior


class _SearchCrop(NamedTuple):
    """What decoding needs, since the next crop overwrites the pixels."""

    region: CropRegion
    agreement: np.ndarray | None
    is_blank: bool


class Localizer(Protocol):
    """What the trackers need from a network."""

    manifest: Manifest

    def encode(self, frame: ValidatedFrame, box: Box, distance: float | None) -> Template:
        """Encode the object in `box`, which is `distance` meters away."""

    def search(self, request: SearchRequest) -> Detection:
        """Run one search."""

    def search_batch(self, requests: Sequence[SearchRequest]) -> list[Detection]:
        """Run several searches, with one synchronization on a GPU."""


class TargetLocalizer:
    """A `Localizer` on a backend. It holds no target's state. Callers hold the backend's lock."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.manifest = backend.manifest
        self._temporary_planes: dict[tuple[int, type], np.ndarray] = {}

    def encode(self, frame: ValidatedFrame, box: Box, distance: float | None) -> Template:
        region, inputs = self.manifest.template.get_region(box), self.backend.template_inputs
        self.preprocess_crop(inputs, frame, region, distance, exact=True)
        inputs["box_size"][0] = box.w / region.scale, box.h / region.scale
        return self.backend.encode()

    def search(self, request: SearchRequest) -> Detection:
        crop = self._preprocess_search(self.backend.search_inputs, request)
        return _decode_search(request, crop, *self.backend.search(request.template))

    def search_batch(self, requests: Sequence[SearchRequest]) -> list[Detection]:
        crops = []
        outputs = self.backend.search_batch(
            [request.template for request in requests],
            lambda index, inputs: crops.append(self._preprocess_search(inputs, requests[index])),
        )
        return [
            _decode_search(request, crop, *output)
            for request, crop, output in zip(requests, crops, outputs)
        ]

    def _preprocess_search(self, inputs: Tensors, request: SearchRequest) -> _SearchCrop:
        region = self.manifest.search.get_pixel_aligned_region(request.box)
        region = self.preprocess_crop(inputs, request.frame, region, request.distance)
        color = inputs["color"][0]
        # The network scores a blank crop high once the template has faded to blank too.
        is_blank = not (
            has_contrast(color, MIN_CONTRAST)
            or (self.manifest.uses_depth and inputs["depth"].any())
        )
        return _SearchCrop(
            region, request.color_prior.compute_agreement(color, request.box), is_blank
        )

    def preprocess_crop(
        self,
        inputs: Tensors,
        frame: ValidatedFrame,
        region: CropRegion,
        distance: float | None,
        *,
        exact: bool = False,
    ) -> CropRegion:
        """Write one crop per modality to `inputs`, and return the region that was sampled."""
        color = inputs["color"][0]
        crop = color if frame.color.ndim == 3 else self._get_temporary_plane(len(color), np.uint8)
        if exact:
            region.extract_crop(frame.color, crop)
        else:
            region = region.extract_approximate_crop(frame.color, crop)
        if crop is not color:
            cv2.cvtColor(crop, cv2.COLOR_GRAY2BGR, color)
        if self.manifest.uses_depth:
            self._preprocess_depth(inputs, frame, region, distance)
        return region

    def _preprocess_depth(
        self, inputs: Tensors, frame: ValidatedFrame, region: CropRegion, distance: float | None
    ) -> None:
        meters = inputs["depth"][0]
        inputs["distance"][0] = distance or 1.0
        if frame.depth is None or distance is None:
            meters.fill(0)
        elif isinstance(frame.depth, np.ndarray) and frame.depth.dtype != np.uint16:
            region.extract_crop(frame.depth, meters, nearest=True)
        else:
            units = self._get_temporary_plane(len(meters), np.uint16)
            if isinstance(frame.depth, UnalignedDepth):
                frame.depth.extract_crop(region, units, distance)
            else:
                region.extract_crop(frame.depth, units, nearest=True)
            np.multiply(units, np.float32(frame.depth_scale), out=meters)

    def _get_temporary_plane(self, size: int, dtype: type) -> np.ndarray:
        if (size, dtype) not in self._temporary_planes:
            self._temporary_planes[size, dtype] = np.empty((size, size), dtype)
        return self._temporary_planes[size, dtype]


def _decode_search(
    request: SearchRequest, crop: _SearchCrop, scores: np.ndarray, boxes: np.ndarray
) -> Detection:
    window, agreement = request.window, crop.agreement
    if agreement is not None:
        window = agreement**request.color_prior.exponent * (1 if window is None else window)
    detections = [
        Detection(
            crop.region.map_box_to_frame(peak.box),
            peak.confidence,
            1.0 if agreement is None else float(agreement[peak.cell]),
            peak.score,
        )
        for peak in ([] if crop.is_blank else decode_peaks(scores, boxes, window))
    ]
    best, *other_peaks = detections or [Detection(request.box, 0.0)]
    return best._replace(other_peaks=tuple(other_peaks)) if other_peaks else best
