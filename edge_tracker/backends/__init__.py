"""Inference backends: one interface, implemented on ONNX Runtime and TensorRT."""
