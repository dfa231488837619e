"""Encoders that are not trained, and cost the host one multiply-add per input neuron."""

import numpy as np
import torch
from torch import Tensor, nn

from snn_models.ends import SparseAffine
from spikeport.errors import InputError


class FixedEncoder(nn.Module):
    columns: Tensor
    rows: Tensor
    scales: Tensor
    bias: Tensor

    def __init__(self, affine: SparseAffine) -> None:
        super().__init__()
        self.affine, entries = affine, affine.entries
        arrays = {"columns": entries.sources, "rows": entries.targets}
        for name, array in (arrays | {"scales": entries.weights, "bias": affine.bias}).items():
            self.register_buffer(name, torch.tensor(array), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        terms = x[..., self.columns] * self.scales.to(x)
        return self.bias.to(x).expand(*x.shape[:-1], -1).index_add(-1, self.rows, terms)


def fixed_encoder(kind: str, features: int, inputs: int) -> FixedEncoder:
    """A direct encoder sends a feature x at the time 1 − x, and with two neurons also at x."""
    if inputs not in (features, 2 * features)[: 1 + (kind == "direct")]:
        allowed = f"{features}" + f" or {2 * features}" * (kind == "direct")
        raise InputError(
            f"--inputs is {inputs}, but --encoder {kind} on {features} features has {allowed} "
            "input neurons. Leave --inputs out, or use --encoder dense."
        )
    if kind == "none":
        return FixedEncoder(SparseAffine.of_spikes(features))
    first = (np.arange(inputs) < features).astype(float)
    return FixedEncoder(SparseAffine.scaling(1 - 2.0 * first, first, np.arange(inputs) % features))
