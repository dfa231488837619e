"""ReLU networks, from ONNX files and torch modules."""
