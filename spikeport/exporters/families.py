"""What differs between the exports of each family of `Coding`, and the one fork that picks it."""

import json
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from mapper import Deployment, Recording
from mapper.affine.approximation import in_continuous_time, leak_only, with_folded_delays
from mapper.affine.coding import AffineCoding
from mapper.deployment.coding import Analytic
from mapper.deployment.first_spikes import FirstSpikeCoding
from mapper.relu.coding import ReluCoding
from mapper.spike_trains.coding import TrainsCoding
from simulator import Program, Trains
from snn_base.spike_times import as_read
from snn_models.ends import Affine, Encoder
from spikeport.analysis.validation.deviation import errors_of
from spikeport.arrays import Arrays
from spikeport.exporters.draft import CannotHoldError, Draft, Fields
from spikeport.exporters.parameters import parameters
from spikeport.exporters.spike_trains import host_parameters


def draft_of(deployment: Deployment, target: str, approximate: bool) -> Draft:
    drafts: Any = {AffineCoding: AffineDraft, ReluCoding: ReluDraft, TrainsCoding: TrainsDraft}
    return drafts[type(deployment.coding)](deployment, target, approximate)


class FirstSpikeDraft(Draft):
    def parameters(self) -> Fields:
        program, host = self.deployment.program, self.deployment.host
        coding, step = cast(FirstSpikeCoding, host.coding), program.clock.window / program.steps
        sizes = [level.size for level in program.projections]
        clock = {name: (time or 0) / step for name, time in program.clock._asdict().items()}
        clock["window"], arrays = program.steps, parameters(self.deployment)
        return arrays | {
            # A delay of the whole run already means "never".
            "delays": np.minimum(arrays["delays"], program.latency) / step,
            **_encoder_weights(coding.encoder),
            "encoder_bias": coding.encoder.bias,
            "takes_spikes": coding.encoder.takes_spikes,
            "unused_inputs": coding.unused_inputs,
            "clip": np.array(host.clip or (-np.inf, np.inf)),
            "softmax": host.softmax or "",  # for those who decode a NIR graph themselves
            "horizon": coding.horizon or np.inf,
            "silence": coding.silence,
            "last_spike": np.nan if coding.last_spike is None else coding.last_spike,
            "steps": program.steps,
            "duration": program.span / step,
            "period": program.stream_period or 0,
            "turn_starts": np.repeat(program.stream_starts or [0] * len(sizes), sizes),
            "input_limits": np.array(coding.input_limits),
            "threshold_mv": self.nest_threshold_mv,
            "clock": json.dumps(clock),
            "absolute": coding.absolute,
        }

    def need_continuous_time(self) -> None:
        profile = self.deployment.profile
        if profile.stepped:
            self.lacks(
                f"the integer rule of {profile.name}",
                "a continuous neuron with the same weights and a like leak",
            )
            leaky = leak_only(self.deployment.program).continuous
            assert leaky is not None
            taus = {"tau_mem": leaky.tau_mem, "tau_syn": leaky.tau_syn}
            continuous = in_continuous_time(self.deployment, profile.stepped.step or 1.0, **taus)
            self.deployment = with_folded_delays(continuous)
        if profile.noise.random:
            self.differences.append(
                f"It is the nominal chip, without the mismatch and noise of {profile.name}."
            )

    def compared(self, found: Arrays, ours: Recording, analytic: Analytic, alike: bool) -> Fields:
        deployment, coding = ours.deployment, ours.deployment.coding
        # A spike at the very end of the window may fall on either side of it.
        ends = (ours.shift + deployment.window)[:, None]
        theirs = np.minimum(found["times"], ends)
        from_engine = errors_of((theirs - np.minimum(ours.times, ends)) / deployment.window)
        times = found["times"] - ours.shift[:, None]
        read = as_read(coding, times) + (ours.shift - analytic.shift)[:, None]
        repeated = int(np.maximum(found["counts"] - 1, 0).sum())
        tolerance = passed = None
        if not self.changed:
            tolerance = self._tolerance(deployment.program)
            fired_alike = alike if deployment.profile.stepped else not repeated
            if (
                "spikes" in found and deployment.profile.stepped
            ):  # the hidden neurons' times are known too
                sample, step, neuron, _ = found["spikes"].T
                fired_alike = fired_alike and np.array_equal(ours.chip_times[sample, neuron], step)
            passed = fired_alike and (from_engine.max or 0) <= tolerance
        return {
            "from_engine": from_engine,
            "from_analytic": errors_of(coding.deviation(coding.output_spikes(analytic), read)),
            "repeated_spikes": repeated,
            "tolerance": tolerance,
            "passed": passed,
        }

    def _tolerance(self, program: Program) -> float:
        """In windows. The host's own grid can turn the least difference into one of its ticks."""
        steps = self.tolerance_steps * len(program.projections)
        return steps / program.steps + 2 * program.neuron.stamp_error / program.clock.window + 1e-9


class AffineDraft(FirstSpikeDraft):
    """It alone can be mapped anew without samples."""

    def refusal(self, what: str, stock: str) -> CannotHoldError:
        nearest = f"the model mapped anew to {stock}, as with --plain"
        return CannotHoldError(str(super().refusal(what, stock)), nearest, stock)

    def helps_to_map(self, to: str, reader: str | None, tried: Callable[[], bool]) -> bool:
        return tried()

    def nir_graph(self, reader: str | None) -> Any:
        from spikeport.exporters.nir.graph import SelfInhibited, first_spikes_graph

        return first_spikes_graph(self, reader, SelfInhibited)


class ReluDraft(FirstSpikeDraft):
    """Its currents are brief and very strong, timed for one rule, and keep a neuron firing."""

    nest_threshold_mv = 1e-5  # NEST seeks a crossing to within 1e-14 mV, which they jump over
    nest_tolerance_windows = 1e-5  # they magnify the rounding of NEST's times

    def need_continuous_time(self) -> None:
        if (profile := self.deployment.profile).stepped:
            raise CannotHoldError(
                f"{self.target} cannot hold the integer rule of {profile.name}, for which this "
                "ReLU network's reference spikes are timed."
            )
        super().need_continuous_time()

    def helps_to_map(self, to: str, reader: str | None, tried: Callable[[], bool]) -> bool:
        return to not in ("xylo", "brainscales") and not reader

    def nir_graph(self, reader: str | None) -> Any:
        from spikeport.exporters.nir.graph import DeeplyReset, first_spikes_graph

        return first_spikes_graph(self, reader, DeeplyReset)


class TrainsDraft(Draft):
    scripts = ("host.py", "trains.py")
    in_brian2 = "Brian2 runs the chip's rule."
    if_it_disagrees = "Both follow one rule, so please report this."

    def parameters(self) -> Fields:
        return parameters(self.deployment) | host_parameters(self.deployment)

    def need_continuous_time(self) -> None:
        raise CannotHoldError(f"A spike-train network cannot be exported to {self.target}.")

    def helps_to_map(self, to: str, reader: str | None, tried: Callable[[], bool]) -> bool:
        return to in ("lava", "spynnaker")

    def nir_graph(self, reader: str | None) -> Any:
        from spikeport.exporters.nir.spike_trains import trains_graph

        return trains_graph(self, reader)

    def compared(self, found: Arrays, ours: Recording, analytic: Analytic, alike: bool) -> Fields:
        """Every spike of every neuron must be the same, and so must what the host makes of them."""
        deployment, trains = ours.deployment, cast(Trains, ours.trains)
        coding: Any = deployment.coding
        events = np.array([trains.samples, trains.neurons, trains.steps, trains.counts])
        events = np.hstack(
            [events[:, events[1] < coding.n_inputs], found["spikes"].T[[0, 2, 1, 3]]]
        )
        given = Trains.from_events((len(trains), trains.n_neurons), *events)
        theirs = Recording.of_trains(deployment, given, ours.overflows, ours.active_updates)
        activity = list(
            analytic.activity
        )  # the host's levels are not compared, so the model's serve
        activity[coding.first_level : coding.stop_level] = coding.aligned(ours)
        engine = analytic._replace(activity=activity)
        neurons = np.arange(coding.n_inputs, trains.n_neurons)
        gaps = (coding.compare(each, theirs, neurons).errors for each in (engine, analytic))
        from_engine, from_analytic = (errors_of(gap[np.isfinite(gap)]) for gap in gaps)
        blur = 1e-9 * np.abs(ours.outputs).max()
        passed = given == trains and np.allclose(found["outputs"], ours.outputs, rtol=0, atol=blur)
        return {
            "from_engine": from_engine,
            "from_analytic": from_analytic,
            "repeated_spikes": None,
            "tolerance": None if self.changed else 0.0,
            "passed": None if self.changed else passed,
        }


def _encoder_weights(encoder: Encoder) -> dict[str, Any]:
    if isinstance(encoder, Affine):
        return {"encoder_weight": encoder.weight, "features": encoder.n_in}
    places = {"encoder_rows": encoder.entries.targets, "encoder_columns": encoder.entries.sources}
    return {"encoder_weight": encoder.entries.weights, "features": encoder.n_in, **places}
