"""Torch modules for affine spiking networks."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mapper.options import in_range
from snn_models import Network
from snn_models.affine.torch_function import spike_times
from snn_models.ends import Affine, SparseAffine
from spikeport.errors import InputError, one_of
from spikeport.readers.author_style import checked_bounds
from spikeport.store.layered import to_layered
from spikeport.training.settings import (
    DELAY_KINDS,
    ENCODERS,
    HORIZON,
    MANY_FEATURES,
    MAX_DELAY,
    RECIPES,
    WEIGHT_BOUNDS,
)


class SpikingLayer(nn.Module):
    """[..., n_in] input spike times to [..., n_out] spike times, through positive weights.

    Weights stay in `weight_bounds`, the paper's [b, B], and delays in [0, `max_delay`]. The
    recipe "log" learns their logarithm; "clamp" learns them as they are, as the paper does.
    `delays` is "synapse", "neuron" (one for each input and output neuron), or `None`.
    """

    mask: Tensor  # False where there is no synapse

    def __init__(
        self,
        n_in: int,
        n_out: int,
        *,
        delays: str | None = None,
        recipe: str = "log",
        weight_bounds: tuple[float, float] = WEIGHT_BOUNDS,
        max_delay: float = MAX_DELAY,
    ) -> None:
        super().__init__()
        self.recipe = one_of("--recipe", recipe, RECIPES)
        self.weight_bounds = checked_bounds(weight_bounds)
        self.max_delay = in_range("--max-delay", max_delay, float, 0, 1e30)
        # The weights into a neuron sum to about 3, so that it fires after a good share of them.
        if recipe == "log":
            start = torch.randn(n_out, n_in) - math.log(n_in) + 0.5
        else:
            start = torch.rand(n_out, n_in) * 6 / n_in
        self.raw_weight = nn.Parameter(start.clamp(*self._raw_bounds))
        self.register_buffer("mask", torch.ones(n_out, n_in, dtype=torch.bool))
        kinds = {None: [], "synapse": [(n_out, n_in)], "neuron": [(1, n_in), (n_out, 1)]}
        shapes = kinds[one_of("--delays", delays, (None, *DELAY_KINDS))]
        self.raw_delays = nn.ParameterList(torch.rand(s) * self.max_delay / 10 for s in shapes)

    @property
    def _raw_bounds(self) -> tuple[float, float]:
        low, high = self.weight_bounds
        return (math.log(low), math.log(high)) if self.recipe == "log" else (low, high)

    @property
    def weight(self) -> Tensor:
        """The effective [out, in] weights."""
        bounded = self.raw_weight.clamp(*self._raw_bounds)
        return (bounded.exp() if self.recipe == "log" else bounded) * self.mask

    @property
    def delay(self) -> Tensor | None:
        """The effective [out, in] delays."""
        if not self.raw_delays:
            return None
        return sum(self.raw_delays, torch.zeros_like(self.raw_weight)).clamp(0, self.max_delay)

    @torch.no_grad()
    def start_selective(self) -> None:
        """Give each neuron a few strong synapses: among many raw features, all would fire alike."""
        weight = (2 * torch.randn_like(self.raw_weight)).exp()
        total = 0.7 * math.sqrt(weight.shape[1])
        self.assign_weight((weight * total / weight.sum(dim=1).mean()).clamp(*self.weight_bounds))

    def forward(self, times: Tensor) -> Tensor:
        return spike_times(times, self.weight, self.delay)

    @torch.no_grad()
    def project(self) -> None:
        """Call after an optimiser step: a parameter left outside its bounds gets no gradient."""
        self.raw_weight.clamp_(*self._raw_bounds)
        for delay in self.raw_delays:
            delay.clamp_(0, self.max_delay / len(self.raw_delays))

    @torch.no_grad()
    def assign(self, weight: Tensor, delay: Tensor | None) -> None:
        """Take effective weights, with 0 for no synapse, and per-synapse delays."""
        self.assign_weight(weight)
        for raw in self.raw_delays:
            raw.copy_(torch.zeros_like(raw) if delay is None else delay)

    @torch.no_grad()
    def assign_weight(self, weight: Tensor) -> None:
        self.mask.copy_(weight > 0)
        weight = weight.clamp(min=self.weight_bounds[0])
        self.raw_weight.copy_(weight.log() if self.recipe == "log" else weight)


class FixedEncoder(nn.Module):
    """It is not trained, and costs the host one multiply-add per input neuron."""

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


class AffineSNN(nn.Module):
    """Affine encoder, `SpikingLayer`s of the `hidden` widths, affine decoder.

    With `centre`, the decoder sees each output time less their mean, which removes the large
    common part and speeds up learning; it folds into the decoder's matrix. It is the default for
    the "log" recipe. `encoder` is "dense"; "direct", for features in [0, 1] and one or two
    `inputs` per feature; or "none", for spike times with `inf` as silence. The decoder then reads
    no time later than `horizon` after the sample's first spike. Other keywords go to the layers.
    """

    def __init__(
        self,
        features: int,
        inputs: int,
        hidden: Sequence[int],
        outputs: int,
        *,
        encoder: str | SparseAffine = "dense",
        horizon: float | None = None,
        centre: bool | None = None,
        dropout: float = 0.0,
        clip: tuple[float, float] | None = None,
        **layer_options: Any,
    ) -> None:
        super().__init__()
        if not hidden:
            raise InputError("--hidden is empty; give the width of at least one spiking layer.")
        self.encoder = _encoder(encoder, features, inputs)
        self.takes_spikes = getattr(encoder, "takes_spikes", encoder == "none")
        self.horizon = horizon or (HORIZON if self.takes_spikes else None)
        widths = pairwise([inputs, *hidden])
        self.layers = nn.ModuleList(SpikingLayer(*pair, **layer_options) for pair in widths)
        self.dropout = nn.Dropout(dropout)
        self.decoder = nn.Linear(hidden[-1], outputs)
        self.raw_features = isinstance(self.encoder, FixedEncoder) and inputs >= MANY_FEATURES
        if self.raw_features:
            self.spiking[0].start_selective()
        by_default = centres_by_default(self.spiking[0].recipe, hidden[-1])
        self.centre, self.clip = by_default if centre is None else centre, clip

    @property
    def spiking(self) -> list[SpikingLayer]:
        """The spiking layers, in order."""
        return [layer for layer in self.layers if isinstance(layer, SpikingLayer)]

    def forward(self, x: Tensor) -> Tensor:
        return self.decode(self.times(x)[-1])

    def times(self, x: Tensor) -> list[Tensor]:
        """The spike times of each level, the input neurons first. Images are flattened."""
        levels = [self.encoder(x.flatten(1) if x.ndim > 2 else x)]
        end = None
        if self.horizon:  # a spike at the horizon has no effect before it, just as silence has none
            end = levels[0].amin(dim=-1, keepdim=True).nan_to_num(posinf=0) + self.horizon
            levels[0] = torch.minimum(levels[0], end)
        for layer in self.layers:
            spikes = layer(levels[-1])
            levels.append(spikes if end is None else torch.minimum(spikes, end))
        return levels

    def decode(self, times: Tensor) -> Tensor:
        """The outputs, from the last level's times."""
        if self.centre:
            times = times - times.mean(dim=-1, keepdim=True)
        outputs = self.decoder(self.dropout(times))
        return outputs if self.clip is None else outputs.clamp(*self.clip)

    def project(self) -> None:
        """Call after an optimiser step; see `SpikingLayer.project`."""
        for layer in self.spiking:
            layer.project()

    def to_network(self) -> Network:
        """The trained network, which `map`, `validate` and `save` take."""
        weight = self.decoder.weight.detach().cpu().double()
        if self.centre:
            weight = weight - weight.mean(dim=1, keepdim=True)
        network = Network.from_layers(
            getattr(self.encoder, "affine", self.encoder),
            [layer.weight for layer in self.spiking],
            (weight, self.decoder.bias),
            delays=[layer.delay for layer in self.spiking],
            clip=self.clip,
        )
        return replace(network, horizon=self.horizon)

    @classmethod
    def from_network(
        cls, network: Network, *, dtype: torch.dtype = torch.float32, **options: Any
    ) -> "AffineSNN":
        """A module with the same outputs. Bounds that are not given are made wide enough."""
        arrays = to_layered(network, whole=False)
        tensors = {key: torch.tensor(array, dtype=dtype) for key, array in arrays.items()}
        weights = [block.weights for block in network.levels]
        longest = max(float(block.all_delays.max()) for block in network.levels)
        low = min(WEIGHT_BOUNDS[0], *(layer.min() for layer in weights))
        high = max(WEIGHT_BOUNDS[1], *(layer.max() for layer in weights))
        options = {
            "weight_bounds": (low, high),
            "max_delay": max(MAX_DELAY, longest),
            "centre": is_centred(network.decoder),
            "clip": network.clip,
            "horizon": network.horizon,
            "encoder": network.encoder if network.takes_spikes else "dense",
            **options,
            **({"delays": "synapse"} if longest else {}),
        }
        sizes = (network.n_features, network.n_inputs, [block.size for block in network.levels])
        module = cls(*sizes, network.decoder.n_out, **options).to(dtype)
        trained = module.state_dict().keys() & tensors.keys()
        module.load_state_dict({key: tensors[key] for key in trained}, strict=False)
        for index, layer in enumerate(module.spiking):
            layer.assign(tensors[f"layers.{index}.weight"], tensors.get(f"layers.{index}.delay"))
        return module


def centres_by_default(recipe: str, output_neurons: int) -> bool:
    return recipe == "log" and output_neurons > 1


def is_centred(decoder: Affine) -> bool:
    return bool(abs(decoder.weight.sum(axis=1)).max() < 1e-12 * abs(decoder.weight).max())


def _encoder(kind: str | SparseAffine, features: int, inputs: int) -> nn.Module:
    """A direct encoder sends a feature x at the time 1 − x, and with two neurons also at x."""
    if isinstance(kind, SparseAffine):
        return FixedEncoder(kind)
    if one_of("--encoder", kind, ENCODERS) == "dense":
        return nn.Linear(features, inputs)
    sizes = (features, 2 * features) if kind == "direct" else (features,)
    if inputs not in sizes:
        allowed = " or ".join(map(str, sizes))
        raise InputError(
            f"--inputs is {inputs}, but --encoder {kind} on {features} features has {allowed} "
            "input neurons. Leave --inputs out, or use --encoder dense."
        )
    if kind == "none":
        return FixedEncoder(SparseAffine.of_spikes(features))
    first = (np.arange(inputs) < features).astype(float)
    return FixedEncoder(SparseAffine.scaling(1 - 2.0 * first, first, np.arange(inputs) % features))
