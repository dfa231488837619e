"""One analog chip: a network in its own whole weights, and its threshold errors."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from hardware_profiles import Profile, neuron_of
from mapper.affine.calibration import AffineCalibration
from mapper.affine.mapping import AffineMapper
from mapper.affine.window import WINDOW_MARGIN
from mapper.deployment.deployment import Deployment
from mapper.errors import CalibrationError, MappingError
from mapper.fitting.decoder import Mapping
from mapper.options import Options
from mapper.pipeline import ChipLevel
from simulator import Program
from simulator.program import Clock
from snn_base.values import Floats, Mask
from snn_models.affine.signed_network import LeakyNetwork, SignedNetwork

_FEWEST_SPIKES = 10

_FADED = 100  # time constants, for a chip that can run for any time


def nominal_network(layers: Sequence[Any], profile: Profile, unit_s: float) -> LeakyNetwork:
    """What the weights mean on the chip without its faults, with times in units of `unit_s`.

    The outputs are minus the last layer's spike times, so that the earliest is the label.
    """
    rule, largest = profile.continuous, profile.weights.largest
    if not (rule and rule.fastest_rise and largest):
        raise MappingError(
            f"--chip-weights needs to know what a weight is worth, and {profile.name} does not "
            "say. Use an analog profile with weights.bits and continuous.fastest_rise."
        )
    whole = SignedNetwork.from_layers(None, layers, (-np.eye(len(layers[-1])), None))
    for index, level in enumerate(whole.levels):
        if len(wrong := level.weights[(level.weights % 1 != 0) | (abs(level.weights) > largest)]):
            raise MappingError(
                f"layers.{index} has the weight {wrong[0]:g}; those of {profile.name} are whole "
                f"numbers from −{largest} to {largest}. Without --chip-weights, a model is mapped."
            )
    gain = unit_s / rule.fastest_rise / largest
    levels = tuple(replace(level, weights=level.weights * gain) for level in whole.levels)
    # Silence must rank behind every spike that the chip can give, whatever the window.
    end = min(neuron_of(profile).longest_run, _FADED * max(rule.tau_mem, rule.tau_syn)) / unit_s
    taus = {"tau_mem": rule.tau_mem / unit_s, "tau_syn": rule.tau_syn / unit_s}
    return LeakyNetwork(whole.encoder, levels, whole.outputs, whole.decoder, last_spike=end, **taus)  # type: ignore[arg-type]


def unmapped(
    calibration: AffineCalibration, profile: Profile, options: Options, unit_s: float
) -> Deployment:
    """Of a `nominal_network`, which runs for as long as its spikes need."""
    if (first := calibration.lows.min()) < 0:
        raise CalibrationError(
            f"{calibration.samples.name} has the spike time {first:g}. With --chip-weights, times "
            "count from the start of each sample; shift them to 0 or later."
        )
    network, last = cast(LeakyNetwork, calibration.network), calibration.highs.max()
    window = max(calibration.windows[0], 0 if options.window else WINDOW_MARGIN * last)
    window = min(window, neuron_of(profile).longest_run / unit_s)
    profile = profile.adapted("continuous.window", window * unit_s)
    mapper, neuron = AffineMapper(network, profile, options), neuron_of(profile)
    steps = neuron.step_choices(options.steps)[0]
    clock = Clock(neuron.window(steps), neuron.tick, neuron.window(steps))
    host = mapper.host(window, clock, np.zeros(network.n_total), network.outputs)
    placed = mapper.placed(_levels(network, profile), host, steps, np.zeros(0, np.int64))
    found = Mapping(placed, ("none, as the weights are the chip's own",))
    return calibration.with_source(found, options)


def _levels(network: LeakyNetwork, profile: Profile) -> list[ChipLevel]:
    """Every neuron has the lowest threshold, to which the strongest synapse refers."""
    neuron, rule = neuron_of(profile), profile.continuous
    assert rule and rule.fastest_rise
    threshold = neuron.synapse_max * rule.fastest_rise
    unit = neuron.synapse_max / profile.weights.largest
    gain = threshold * network.tau_mem / rule.tau_mem
    return [
        ChipLevel(
            replace(level, weights=level.weights * gain), np.full(level.size, threshold), unit
        )
        for level in network.levels
    ]


def threshold_factors(program: Program, chip_times: Floats, recorded: Mask) -> Floats:
    """[neuron] its real threshold over the nominal one; NaN where the recording cannot tell.

    When a neuron fires, its potential is its threshold, and that potential follows from the
    arrivals of its inputs. So any error of its weights or time constants is counted in too.
    """
    factors = np.full(program.n_total, np.nan)
    nominal = program.thresholds * (1 + program.profile.noise.threshold_bias)
    for level, neurons in program.spiking_levels:
        for j in np.flatnonzero(recorded[neurons]).tolist():
            neuron, row = neurons.start + j, level.row(j)
            times = chip_times[np.isfinite(chip_times[:, neuron])]
            if len(times) >= _FEWEST_SPIKES:
                ages = times[:, [neuron]] - times[:, level.sources[row]] - level.all_delays[row]
                potentials = program.neuron.response(ages.clip(min=0)) @ level.weights[row]
                factors[neuron] = np.median(potentials) / nominal[neuron]
    return np.where(factors > 0, factors, np.nan)
