"""Constant folding for static graphs."""

from __future__ import annotations

import sys

import onnx_ir as ir
from onnx import ModelProto
from onnx_ir.passes.common import LiftConstantsToInitializersPass
from onnxscript.optimizer import fold_constants_ir

from edge_tracker.onnx_passes.graph import serialize_model


def fold_constants(model: ModelProto) -> ModelProto:
    """Replace each node that does not depend on the inputs' values with initializers."""
    ir_model = ir.from_proto(model)
    # TensorRT requires constant weights, so no operator or tensor size is exempt.
    fold_constants_ir(
        ir_model,
        onnx_shape_inference=True,
        output_size_limit=sys.maxsize,
        should_fold=lambda node: True,
    )
    LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(ir_model)
    return serialize_model(ir_model)
