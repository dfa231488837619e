"""What all who open ONNX models share. The libraries are imported on first use."""

from collections.abc import Iterator
from typing import Any


def nested(part: Any) -> Iterator[Any]:
    """A part of a model and all within it, down to the tensors, whose values are not copied."""
    yield part
    for field, value in () if part.DESCRIPTOR.name == "TensorProto" else part.ListFields():
        if field.message_type:
            for inner in [value] if hasattr(value, "ListFields") else value:
                yield from nested(inner)


def tensors_of(model: Any) -> Iterator[Any]:
    return (part for part in nested(model) if part.DESCRIPTOR.name == "TensorProto")


def session_of(graph: bytes, fused: bool = False) -> Any:
    """Unless they are `fused`, operators do just what ONNX specifies, on any processor."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    if not fused:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
