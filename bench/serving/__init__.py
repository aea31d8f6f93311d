"""Inference from saved files, beside ONNX Runtime, OpenVINO and PyTorch."""
