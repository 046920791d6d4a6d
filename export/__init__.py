"""ONNX export, precision, TensorRT builds and the runtimes."""
