"""Converts a checkpoint to a bundle of ONNX graphs. Runs on a workstation only."""
