"""A quantised ONNX file's own outputs, with all its roundings, as onnxruntime computes them."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from snn_base.onnx_files import nested, session_of
from snn_base.values import Floats, Mask, NetworkError, Value

_DOMAINS = ("", "ai.onnx", "ai.onnx.ml", "com.microsoft")


class Units(NamedTuple):
    """The integer q stands for the real value (q − zero) · scale."""

    scale: float = 1.0
    zero: float = 0.0

    def __str__(self) -> str:
        return f"(q {'−+'[self.zero < 0]} {abs(self.zero):g}) × {self.scale:.9g}"

    def real(self, integers: Any) -> Floats:
        return (np.asarray(integers, float) - self.zero) * self.scale


@dataclass(frozen=True, eq=False, repr=False)
class QuantisedFile(Value):
    graph: bytes  # an ONNX model with one input and one output
    batch_shape: tuple[int, ...]  # of what one run takes
    input_units: Units | None = None  # if it takes integers, and says what they stand for
    output_units: Units | None = None  # if it gives integers
    fused: bool = False  # onnxruntime may use its integer kernels, which round ties otherwise

    def __post_init__(self) -> None:
        self._set(batch_shape=tuple(map(int, self.batch_shape)))
        for name in ("input_units", "output_units"):
            if (units := getattr(self, name)) is not None:
                self._set(**{name: Units(*map(float, units))})
        _session(self.graph, self.fused)

    @property
    def input_type(self) -> np.dtype[Any]:
        name = _session(self.graph, self.fused).get_inputs()[0].type[len("tensor(") : -1]
        return np.dtype("float32" if name == "float" else name)

    @property
    def input_rule(self) -> str | None:
        """In which units the data must be, if those are integers."""
        if self.input_type.kind == "f":
            return None
        limits = np.iinfo(self.input_type)
        rule = (
            f"It takes {self.input_type} values: whole numbers from {limits.min} to {limits.max}."
        )
        if (units := self.input_units) is None:
            return rule
        return (
            f"{rule} Give real values x as np.clip(np.round(x / {units.scale:.9g}) "
            f"{'+-'[units.zero < 0]} {abs(units.zero):g}, {limits.min}, {limits.max})."
        )

    def not_taken(self, rows: Floats) -> Mask:
        """[sample, feature] the values that its input's type cannot hold."""
        if self.input_type.kind == "f":
            return np.zeros(rows.shape, bool)
        limits = np.iinfo(self.input_type)
        return rows != np.rint(rows).clip(limits.min, limits.max)

    def check_inputs(self, rows: Floats) -> None:
        if (wrong := self.not_taken(rows)).any():
            raise NetworkError(
                f"The data holds {rows[wrong][0]:.9g}, so it is not in the units of the "
                f"quantised file. {self.input_rule}"
            )

    def __call__(self, rows: Floats) -> Floats:
        """[sample, output] real values. Each sample runs alone, as scales may follow the batch."""
        self.check_inputs(rows)
        session, found = _session(self.graph, self.fused), []
        name = session.get_inputs()[0].name
        for row in rows.astype(self.input_type):
            try:
                (outputs,) = session.run(None, {name: np.resize(row, self.batch_shape)})
            except Exception as error:
                raise _not_run(error) from None
            found.append(np.reshape(outputs, (self.batch_shape[0], -1))[0])
        return (self.output_units or Units()).real(found)

    def noisy(self, share: float, seed: int) -> "QuantisedFile":
        """Another way to round its ties: the integer kernels, or scales moved by this share."""
        import onnx

        if seed == 0:
            return replace(self, fused=True)
        model, random = onnx.load_from_string(self.graph), np.random.default_rng(seed)
        held = (a.t for node in model.graph.node for a in node.attribute if a.HasField("t"))
        for tensor in (*model.graph.initializer, *held):
            if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) < 2:
                values = onnx.numpy_helper.to_array(tensor)
                noise = share * random.standard_normal(values.shape) * (values != np.rint(values))
                moved = np.asarray(values * (1 + noise), np.float32)
                tensor.CopyFrom(onnx.numpy_helper.from_array(moved, tensor.name))
        return replace(self, graph=model.SerializeToString())


def _not_run(error: Exception) -> NetworkError:
    reason = str(error).partition("\n")[0]
    return NetworkError(
        f"onnxruntime cannot run the quantised graph ({reason}). Give the network as it was "
        "before quantisation."
    )


@lru_cache(maxsize=2)
def _session(graph: bytes, fused: bool) -> Any:
    import onnx

    try:
        for part in nested(onnx.load_from_string(graph)):
            _check_plain(part)
        return session_of(graph, fused)
    except Exception as error:
        raise _not_run(error) from None


def _check_plain(part: Any) -> None:
    """The graph may come from a stored file, which must not loop, or make us read other files."""
    kind = part.DESCRIPTOR.name
    if kind == "FunctionProto" or (
        kind == "AttributeProto" and (part.HasField("g") or part.graphs)
    ):
        raise ValueError("it has a loop, a branch or a function")
    if kind == "TensorProto" and (part.data_location or part.external_data):
        raise ValueError("it refers to another file")
    if kind == "NodeProto" and (part.domain not in _DOMAINS or part.op_type == "EPContext"):
        raise ValueError(f"it has the operator {part.op_type!r}")
