"""One interface over torch, ONNX Runtime and TensorRT."""
