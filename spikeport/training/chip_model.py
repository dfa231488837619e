"""A differentiable stand-in for a mapped network: the module's forward pass, with a chip's faults.

It only has to err as much as the chip does, and in the same places. The engines have the last word.
"""

import math

import torch
from torch import Tensor

from hardware_profiles import Profile, neuron_of
from mapper.affine.window import WINDOW_MARGIN, room_for_mismatch
from snn_models.affine.torch_function import spike_times
from spikeport.training.module import AffineSNN, SpikingLayer

# The longest span in all the calibration data exceeds a batch's by about this.
_UNSEEN_TAIL = 1.1


class ChipModel:
    """Faults scale with the window, which is itself a function of the parameters.

    So nothing is gained by stretching time, and the gradient also tightens the window.
    """

    def __init__(self, profile: Profile) -> None:
        self.profile, self.neuron = profile, (neuron := neuron_of(profile))
        self.chip_window = neuron.window(neuron.step_choices(None)[0])
        self.delay_max_windows = neuron.delay_max / self.chip_window

    def times(self, module: AffineSNN, clean: list[Tensor]) -> list[Tensor]:
        """The chip's spike times, from the analytic ones of the same batch."""
        earliest = clean[0].amin(dim=1, keepdim=True)
        margin = WINDOW_MARGIN * _UNSEEN_TAIL * room_for_mismatch(self.profile)
        window = margin * (clean[-1] - earliest).max()
        levels = [self._on_grid(clean[0] - earliest, self.neuron.tick, window, 0.0)]
        for index, layer in enumerate(module.spiking):
            last = index == len(module.spiking) - 1
            weight, delay = self._weights(layer, window, last), self._delays(layer, window)
            threshold = self._thresholds(layer, clean[index : index + 2], window)
            spikes = spike_times(levels[-1], weight, delay, threshold=threshold)
            jitter = self.profile.noise.jitter / self.chip_window * window
            spikes = spikes + jitter * torch.randn_like(spikes)
            # Each level is reported half a step late, and corrected.
            levels.append(self._on_grid(spikes, self.neuron.step, window, (index + 1) / 2))
        levels[-1] = torch.minimum(levels[-1], window)
        return [level + earliest for level in levels]

    def _on_grid(self, times: Tensor, grid: float | None, window: Tensor, offset: float) -> Tensor:
        return _rounded(times, window * (grid / self.chip_window), offset) if grid else times

    def _delays(self, layer: SpikingLayer, window: Tensor) -> Tensor | None:
        if (delay := layer.delay) is None:
            return None
        if self.delay_max_windows < math.inf:
            delay = torch.minimum(delay, window.detach() * self.delay_max_windows)
        return self._on_grid(delay, self.neuron.step, window, 0.0).clamp(min=0)

    def _weights(self, layer: SpikingLayer, window: Tensor, last: bool) -> Tensor:
        weight = layer.weight
        if self.profile.weights.bits is not None:
            rounded = _rounded(weight, self._weight_steps(weight, window, last), 0.0)
            # A neuron whose weights all round to 0 must still get a time, and a gradient.
            floor = 1e-4 * weight.detach()
            weight = rounded + (floor - rounded.detach()).clamp(min=0) * 1.01
        spread = self.profile.noise.weight_spread
        return weight * _mismatch(weight, spread) if spread else weight

    def _weight_steps(self, weight: Tensor, window: Tensor, last: bool) -> Tensor:
        """[neuron, 1] what one whole unit of weight is worth."""
        profile, neuron, ratio = self.profile, self.neuron, self.neuron.threshold_ratio
        steps = weight.amax(dim=1, keepdim=True) / profile.weights.largest
        if neuron.full_gain_scale:  # a stronger weight takes more synapses, and not coarser steps
            steps = torch.minimum(steps, 1 / (neuron.full_gain_scale * window))
        if neuron.refractory_max < self.chip_window and not (last and neuron.has_readouts):
            room = neuron.inhibition_max << (2 if neuron.has_readouts else 0)
            steps = torch.maximum(steps, weight.sum(dim=1, keepdim=True) / max(room, 1))
        if finest := neuron.gain * 2 ** min(neuron.weight_shifts) / neuron.threshold_max:
            steps = torch.maximum(steps, finest * self.chip_window / window)
        if profile.cores and profile.cores.thresholds == 1:
            ratio = 1.0
        return steps if ratio is None else torch.maximum(steps, steps.max() / ratio)

    def _thresholds(self, layer: SpikingLayer, clean: list[Tensor], window: Tensor) -> Tensor:
        """[sample, neuron] mismatch and leak, both as changes of the threshold.

        Each sample meets another instance. The mapper makes up for a neuron's mean leak, so only
        what varies between samples is left.
        """
        noise, (sent, spikes) = self.profile.noise, clean
        spread = math.hypot(noise.threshold_spread, noise.trial_threshold_spread)
        threshold = _mismatch(spikes, spread / (1 + noise.threshold_bias))
        if noise.gain_spread:
            threshold = threshold / torch.exp(noise.gain_spread * torch.randn_like(spikes))
        if self.neuron.leaks:
            # Leak costs the rates times the area under the potential: here, the midpoint rule's.
            area = spikes - spike_times(sent, 2 * layer.weight, layer.delay)
            rates = (self.neuron.rate_mem + self.neuron.rate_syn) * self.chip_window / window
            lost = rates * area * _mismatch(spikes, noise.tau_spread)
            if self.neuron.rounds_up:
                rising = (spikes - sent.amin(dim=1, keepdim=True)) * self.chip_window / window
                lost = lost + rising.square() / 2 / self.neuron.threshold_max
            threshold = threshold + lost - lost.mean(dim=0)
        return threshold.clamp(min=0.05)


def _rounded(values: Tensor, step: Tensor, offset: float) -> Tensor:
    """Rounded to a grid, with the gradient passed straight through to `values` and to `step`."""
    position = (values / step).detach() + offset
    return values + step * (position.round() - position)


def _mismatch(like: Tensor, spread: float) -> Tensor:
    return (1 + spread * torch.randn_like(like)).clamp(min=0.05)
