"""Transformations and checks of ONNX graphs."""
