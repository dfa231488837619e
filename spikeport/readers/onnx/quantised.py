"""A file whose activations are quantised gives a float network, and stays as its reference."""

from dataclasses import replace
from typing import Any

import numpy as np

from snn_base.values import Floats
from snn_models.relu.network import ReluNetwork
from snn_models.relu.quantised_file import QuantisedFile
from spikeport.readers.onnx.graph import _faults_named
from spikeport.readers.onnx.node import on_data
from spikeport.readers.onnx.unrounding import QUANTISED, Unrounding

# Of the spread of the file's outputs. The roundings of 8 bits make a few hundredths of it.
_MOST_APART = 0.2
_WARNING = (
    "The file is quantised, so the analytic outputs are its own, with all its roundings. The chip "
    "computes the network without those roundings, and keeps only the clips of activations and "
    "those between two layers. Its spike times are compared with that network's."
)


def is_quantised(model: Any) -> bool:
    """Whether its activations are. Integer weights alone are only constants."""
    data = on_data(model)
    return any(node.op_type in QUANTISED and node.output[0] in data for node in model.graph.node)


def unrounded(
    model: Any, given: Any, batch_shape: tuple[int, ...], origin: str
) -> tuple[Any, QuantisedFile | None]:
    """The float graph and the file, if it is quantised."""
    if not is_quantised(model):
        return model, None
    graph = Unrounding(model, given)
    for node in model.graph.node:
        with _faults_named(origin, node):
            graph.rewrite(node)
    stated = graph.input_units if given.name in graph.units else ()
    input_units = next(iter(stated)) if len(stated) == 1 else None
    output_units = graph.units.get(model.graph.output[0].name)
    with _faults_named(origin):
        file = QuantisedFile(model.SerializeToString(), batch_shape, input_units, output_units)
    return graph.result(), file


def with_file(network: ReluNetwork, file: QuantisedFile, samples: Floats | None) -> ReluNetwork:
    """`network` was read from the float graph."""
    warnings = [_WARNING]
    if file.input_rule:
        warnings.append(f"The data must be in the units of the quantised file. {file.input_rule}")
    if units := file.output_units:
        warnings.append(f"The file gives integers q. The outputs here are the real values {units}.")
    if samples is not None and samples[0].size == network.n_features:
        rows = network.checked_inputs(samples)
        if not file.not_taken(rows).any():  # other data is refused when it is loaded
            warnings += _on_the_gap(network(rows), file(rows))
    return replace(network, quantised=file, warnings=(*network.warnings, *warnings))


def _on_the_gap(ours: Floats, theirs: Floats) -> list[str]:
    gap, spread = np.sqrt(np.mean((ours - theirs) ** 2)), theirs.std()
    if not gap > _MOST_APART * spread > 0:
        return []
    return [
        f"On {len(ours)} samples, the file's roundings and clips alone move its outputs by "
        f"{gap:.3g} (RMS), where they spread by {spread:.3g}. More steps will not close that gap. "
        "Check that the data is scaled as it was when the file was quantised."
    ]
