"""The replay of fine-tuning once more, in torch, so that autograd gives its gradient."""

import numpy as np
import torch


def tensor(values):
    return torch.tensor(np.array(values, float))


def with_value(value, carrier):
    """`value`, with the gradient of `carrier`."""
    return value + (carrier - carrier.detach())


def weighted(part, weights, waits, sent):
    """`sent(wait)` is what all neurons sent so many steps ago, and then a 0 for the padding."""
    sums = 0
    for wait in np.unique(waits):
        heard = sent(int(wait))[:, np.array(part.sources)] * tensor(waits == wait)
        if weights.ndim == 3:
            sums = sums + torch.einsum("spgt,gtc->spgc", heard, weights).flatten(1)
        else:
            empty = torch.zeros(len(heard), part.size, dtype=torch.float64)
            sums = sums + empty.index_add(1, torch.tensor(part.targets), heard * weights)
    return sums


def spikes_of(v, count, most):
    """The potential, in thresholds, that explains the `count`; and that count with its slope."""
    low = torch.where(count > 0, count, -torch.inf)
    v = with_value(v.detach().clamp(low, torch.where(count < most, count + 1, torch.inf)), v)
    slope = (1 + (v - v.round().clamp(1, most)).abs() / 0.2) ** -2
    return v, with_value(count, slope.detach() * v)


class ChipLevel:
    def __init__(self, program, index, parts):
        self.program, self.rule, self.parts = program, program.profile.stepped, parts
        self.neurons, self.own = program.level_slices[index + 1], program.populations[index]
        self.weights = [tensor(part.weights).requires_grad_() for part in parts]
        self.threshold = tensor(program.thresholds[self.neurons])
        self.bias = tensor(np.resize(self.own.bias, len(self.threshold))).requires_grad_()
        self.keep_u, self.keep_v = (
            tensor(np.resize(1 - decay, len(self.threshold))).requires_grad_()
            for decay in (self.own.current_decay, self.own.potential_decay)
        )
        is_readout = program.uses_readouts and self.neurons.stop == program.n_total
        bursts = self.own.reset == "subtract" and not is_readout
        self.most = self.own.spikes_per_step.max() if bursts else 1
        self.u = self.v = self.late = torch.zeros(1)
        self.saturations = 0

    def waits(self, part):
        sources, rule = np.array(part.sources), self.rule
        hops = np.where(sources < self.program.n_inputs, rule.input_latency, rule.latency)
        return np.maximum(hops, sources >= self.neurons.start) + getattr(part, "all_delays", 0)

    def held(self, value, register):
        if register.overflow == "wrap" or self.rule.float_bits:
            return value
        self.saturations += int((value.abs() > register.largest).sum())
        return value.clamp(-register.largest, register.largest)

    def step(self, sent, count):
        pairs = zip(self.parts, self.weights, strict=True)
        heard = sum(weighted(part, weights, self.waits(part), sent) for part, weights in pairs)
        if self.rule.exact:
            heard = tensor(self.own.current_gain) * (heard + tensor(self.own.input_bias))
            self.u = self.keep_u * self.u + heard
            current = tensor(self.own.potential_gain) * self.u
        elif self.rule.decay_order == "after-input":
            current = self.u = self.keep_u * self.held(self.u + heard, self.rule.current)
        else:
            current = self.u = self.held(self.keep_u * self.u + heard, self.rule.current)
        v = self.held(self.keep_v * self.v + current + self.bias, self.rule.potential)
        v = self.reset(v / self.threshold, self.late)
        v, spikes = spikes_of(v, count, self.most)
        if np.any(self.own.reset_delay):
            self.late = spikes
        else:
            v = self.reset(v, spikes)
        self.v = v * self.threshold
        return spikes

    def reset(self, v, spikes):
        return v - spikes if self.own.reset == "subtract" else v * (1 - spikes)


def replayed(program, levels, recorded, damping):
    """[sample, step, neuron] the `recorded` spikes, as a function of weights and biases."""
    recorded, steps = tensor(recorded), []

    def sent(wait):
        known = steps[-1 - wait] if wait < len(steps) else [recorded[:, 0, :0]]
        known = torch.cat(known, dim=1)
        known = with_value(known.detach(), damping * known)
        return torch.nn.functional.pad(known, (0, program.n_total + 1 - known.shape[1]))

    for now in recorded.unbind(1):
        steps.append([now[:, : program.n_inputs]])
        for level in levels:
            steps[-1].append(level.step(sent, now[:, level.neurons]))
    return torch.stack([torch.cat(each, dim=1) for each in steps], dim=1)


def potentials(node, first_source, spikes):
    """Of a level that never fires, and hears `spikes`."""
    matrix = tensor(node.synapses.sparse.matrix(first_source + spikes.shape[2]).toarray())
    u, v, found = 0, 0, []
    for heard in (spikes @ matrix[:, first_source:].T).unbind(1):
        u = tensor(1 - node.current_decay) * u + tensor(node.current_gain) * heard
        v = tensor(1 - node.potential_decay) * v + tensor(node.potential_gain) * u
        found.append(v)
    return torch.stack(found, dim=1)


def trace_energy(surplus):
    """Half the sum of squares of the spikes, filtered over 5 steps with an energy of 1."""
    ages = np.subtract.outer(*2 * [np.arange(surplus.shape[1])])
    kernel = np.tril(np.exp(-ages / 5)) * np.sqrt(1 - np.exp(-2 / 5))
    return ((tensor(kernel) @ surplus) ** 2).sum() / 2
