"""The table of checks against other simulators and against measurements, in `docs/results.md`.

Each check maps a network to a built-in profile, as a user would. One whose simulator or file is
missing says that it was not run. To add a row, write a function under `@check`.

None of its files is in the repository. --lenet is the LeNet of biphasic/Quartz-on-Loihi. --probes
holds the runs in the history of its CNN/mnist-EDP-plot.ipynb, with the columns network, cores,
cores_cleared, t_max, steps, us_per_step and cores_dynamic_mw. --loads holds the counts of those
runs: for 11 cores and a t_max of 16, c11_t16_neurons for each core and, under the same prefix,
active, spikes, sent, received and events as [image, step, core]. --recording is the Yin-Yang run of
JulianGoeltz/fastAndDeep, with the arrays input_times_us, output_times_us, hidden_weights,
output_weights and labels. The files in --nir have the names in `benchmarks/recordings.py`.
"""

import os
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import spikeport
from benchmarks import dynapsim, energy_cases, recordings, silicon, step_time
from benchmarks.common import FASHION, header, parser, row
from spikeport.data.loading import load_data
from tests.peers.launch import (
    SPYNNAKER_TAU,
    first_steps,
    gap_to_nest,
    run_peer,
    same_spikes,
    same_trains,
)
from tests.relu_networks import images, small_cnn
from tests.spike_train_networks import random_network, random_spikes
from tests.support import bisected_times, inputs, layered, random_graph

Measure = Callable[[str, Namespace], str]  # from the profile and the command's flags to the result
EMULATED_NEURONS = 2**16  # the most that sPyNNaker's binary can run side by side


class NotRunError(Exception):
    """Says what a check needs."""


@dataclass(frozen=True)
class Check:
    profile: str
    what: str
    against: str
    measure: Measure

    def cells(self, given: Namespace) -> list[str]:
        try:
            result = self.measure(self.profile, given)
        except NotRunError as lacking:
            result = f"Not run: {lacking}"
        return [f"`{self.profile}`", self.what, self.against, result]


CHECKS: list[Check] = []


def check(profile: str, what: str, against: str) -> Callable[[Measure], Measure]:
    def register(measure: Measure) -> Measure:
        CHECKS.append(Check(profile, what, against, measure))
        return measure

    return register


def python_of(simulator: str) -> str:
    variable = f"SPIKEPORT_{simulator.upper()}_PYTHON"
    if not os.environ.get(variable):
        raise NotRunError(f"set {variable}")
    return os.environ[variable]


def require(module: str) -> None:
    if not find_spec(module):
        raise NotRunError(f"the module {module} is not installed")


def path_of(given: Namespace, flag: str) -> Path:
    if not getattr(given, flag):
        raise NotRunError(f"give --{flag}")
    return getattr(given, flag)


def matches(same: Any) -> str:
    if same.all():
        return f"All {same.size:,} match"
    return f"**{(~same).sum():,} of {same.size:,} differ**"


def percents(errors: Any, between: str = ", ") -> str:
    return between.join(f"{100 * error:+.1f} %" for error in errors)


def quartz_runs(profile: str, given: Namespace) -> list[step_time.QuartzRun]:
    files = path_of(given, "probes"), path_of(given, "loads")
    return step_time.quartz_runs(spikeport.profiles(profile), *files)


def spikes_in(simulator: str, deployment: Any, x: Any, *python: str) -> str:
    return matches(
        same_spikes(run_peer(simulator, deployment, x, *python)["raster"], deployment, x)
    )


def recorded(ours: Any, theirs: Any) -> str:
    """Of the steps in which a neuron fires on either side."""
    return matches((ours == theirs)[(ours > 0) | (theirs > 0)])


def recurrent_trains(simulator: str, profile: str) -> str:
    """Of a plain and a fitted mapping for each reset."""
    python, x, same = python_of(simulator), random_spikes(1, samples=10), []
    for seed, (reset, plain) in enumerate(product(("zero", "subtract"), (True, False))):
        network = random_network(seed, reset, bias=True, alike=False)
        deployment = spikeport.map(network, profile, random_spikes(samples=200), plain=plain)
        raster = run_peer(simulator, deployment, x, python)["raster"]
        same.append(same_trains(raster, deployment, x))
    return matches(np.concatenate(same))


def on_spinnaker(python: str, deployment: Any, x: Any) -> str:
    """The spikes that match, and the model's labels that each side keeps."""
    batch = EMULATED_NEURONS // (deployment.program.n_total - deployment.program.n_inputs)
    same, times = [], []
    for part in np.split(x, range(batch, len(x), batch)):
        raster = run_peer("spynnaker", deployment, part, python, tau=SPYNNAKER_TAU)["raster"]
        same.append(same_spikes(raster, deployment, part))
        times.append(first_steps(raster))
    ours, rows = spikeport.simulate(deployment, x), x.reshape(len(x), -1)
    theirs = replace(ours, chip_times=np.vstack(times)).outputs
    wanted = deployment.known_source.network(rows).argmax(axis=1)
    kept = [int((y.argmax(axis=1) == wanted).sum()) for y in (theirs, ours.outputs)]
    labels = f"Of {len(x)} labels it keeps {kept[0]}, and our engine {kept[1]}"
    return f"{matches(np.vstack(same))}. {labels}"


@check("ideal", "Spike times of a random graph", "Bisection in extended precision")
def bisection(profile: str, given: Namespace) -> str:
    graph, x = random_graph(5), inputs(20)
    deployment = spikeport.map(spikeport.Network.from_networkx(graph), profile, x)
    ours = spikeport.simulate(deployment, x)
    coding = deployment.coding
    times = coding.model_times(ours.chip_times, coding.outputs) + ours.shift[:, None]
    sinks = [node for node in graph if graph.in_degree(node) and not graph.out_degree(node)]
    wanted = [[own[node] for node in sinks] for own in (bisected_times(graph, each) for each in x)]
    return f"Within {np.abs(times - wanted).max() / deployment.window:.0e} of a window"


@check("lif", "Spike times of three levels with delays", "NEST's `iaf_psc_exp_ps`")
def nest(profile: str, given: Namespace) -> str:
    require("nest")
    deployment = spikeport.map(layered([8, 6, 5, 3], delay=0.5), profile, inputs(100), plain=True)
    return f"Within {gap_to_nest(deployment, inputs(10, seed=2)):.0e} of a window"


@check("loihi1", "Spikes of a small convolutional network", "The emulator `brian2-loihi`")
def brian2_loihi(profile: str, given: Namespace) -> str:
    require("brian2_loihi")
    deployment = spikeport.map(small_cnn(), profile, images(100), steps=16)
    return spikes_in("brian2_loihi", deployment, images(20, seed=1))


@check("loihi1", "Counts of spikes, synaptic events, messages and active updates", "SANA-FE")
def sanafe(profile: str, given: Namespace) -> str:
    require("sanafe")
    deployment, x = spikeport.map(layered([8, 20, 16, 8]), profile, inputs(100)), inputs(1, seed=2)
    theirs = run_peer("sanafe", deployment, x)
    counts = spikeport.validate(deployment, x, cross_check=0).counts
    ours = {
        "fired": counts.spikes + counts.input_spikes,
        "synaptic_events": counts.synaptic_events,
        "packets": counts.messages,
        "updated": counts.active_updates + counts.input_spikes,
    }
    return matches(np.array([count == theirs[key] for key, count in ours.items()]))


@check("loihi1", "The mean step of our conversion of Quartz's LeNet", "SANA-FE's `detailed` model")
def sanafe_step(profile: str, given: Namespace) -> str:
    require("sanafe")
    cases = list(step_time.lenet_cases(path_of(given, "lenet"), given.mnist, repeats=1))
    shared, queued = map(percents, zip(*(case.errors() for case in cases), strict=True))
    return (
        f"Off by {shared} on {', '.join(str(case.cores) for case in cases)} cores, **and by "
        f"{queued} if one core sends all input spikes**"
    )


@check(
    "loihi1", "Our prices, on the events of Quartz's own LeNet", "Quartz's five runs on 11 cores"
)
def quartz(profile: str, given: Namespace) -> str:
    runs = energy_cases.quartz_prices(path_of(given, "probes"), path_of(given, "loads"))
    errors = [f"{100 * (ours / measured - 1):+.0f} %" for _, measured, ours in runs]
    return f"**The dynamic energy is off by {', '.join(errors)}**, from the shortest run up"


@check("loihi1", "The rate of our conversion of that LeNet", "The same")
def quartz_rate(profile: str, given: Namespace) -> str:
    cases = energy_cases.quartz(path_of(given, "lenet"), given.mnist)
    faster = [case.rate / case.measured_rate for case in cases]
    return f"**Our samples per second are {min(faster):.1f} to {max(faster):.1f} times the chip's**"


@check(
    "loihi1", "The time per added step, from the loads of Quartz's LeNet", "Quartz's three layouts"
)
def quartz_step(profile: str, given: Namespace) -> str:
    added = step_time.added_steps(quartz_runs(profile, given))
    errors = percents(ours / measured - 1 for measured, ours in added.values())
    return f"Off by {errors} on {', '.join(map(str, added))} cores. No price is fitted"


@check("loihi1", "The period per image, from the same loads", "Quartz's 15 runs on those layouts")
def quartz_period(profile: str, given: Namespace) -> str:
    chip, runs = spikeport.profiles(profile), quartz_runs(profile, given)
    errors = [step_time.period_error(chip, run) for run in runs], step_time.held_out(chip, runs)
    fit, held_out = (percents((min(each), max(each)), " to ") for each in errors)
    return (
        f"Off by {fit}, but **two constants are a fit to these runs. On a layout that is left out "
        f"of the fit, it is off by {held_out}**"
    )


@check("loihi1-lava", "Spikes of three levels with delays", "Lava's fixed-point neuron")
def lava(profile: str, given: Namespace) -> str:
    python = python_of("lava")
    deployment = spikeport.map(layered([6, 5, 4, 3], delay=0.5), profile, inputs(100))
    return spikes_in("lava", deployment, inputs(20, seed=2), python)


@check("loihi1-lava", "Spike trains of four recurrent networks", "The same")
def lava_trains(profile: str, given: Namespace) -> str:
    return recurrent_trains("lava", profile)


@check("loihi2", "Spikes of one leaky neuron, over 1,000 steps", "A recording from the chip")
def loihi2_recording(profile: str, given: Namespace) -> str:
    return recorded(*recordings.loihi2(path_of(given, "nir"), profile))


@check("brainscales2", "Error of the output spikes, in time constants", "A recording from the chip")
def recording(profile: str, given: Namespace) -> str:
    chip, instances = silicon.deviations(path_of(given, "recording"))
    lows, highs = np.percentile(instances, [5, 95], axis=0)
    parts = []
    for name, own, low, high in zip(("RMS", "mean"), chip, lows, highs, strict=True):
        place = "inside" if low <= own <= high else "**outside**"
        parts.append(f"The chip's {name}, {own:.3f}, lies {place} our {low:.3f} to {high:.3f}")
    return ". ".join(parts)


@check("speck", "Counts of a CNN's first layer, on ten samples", "A recording from the chip")
def speck_recording(profile: str, given: Namespace) -> str:
    ours, theirs = recordings.speck(path_of(given, "nir"), profile)
    return (
        f"**{100 * (ours == theirs).mean():.1f} % of {ours.size:,} are equal.** We have "
        f"{ours.sum():,} spikes, and the chip {theirs.sum():,} "
        f"({100 * (ours.sum() / theirs.sum() - 1):+.2f} %)"
    )


@check("speck", "That CNN's accuracy, on 100 test samples", "The chip's 95.4 %, on all 10,000")
def speck_accuracy(profile: str, given: Namespace) -> str:
    """The importer learns nothing from its calibration samples."""
    folder = path_of(given, "nir")
    events = recordings.digits(folder, np.arange(100))
    found = recordings.on_digits(folder, profile, events, events, plain=True).accuracy
    low, high = 100 * np.array(found.deployed_interval)
    return (
        f"{100 * found.deployed:.0f} %, with a 95 % interval of {low:.1f} to {high:.1f} %. The "
        f"model has {100 * found.analytic:.0f} %, so **these samples are too few to show the loss**"
    )


@check("spinnaker1", "Spikes of three levels with positive weights", "sPyNNaker's compiled neuron")
def spinnaker_positive(profile: str, given: Namespace) -> str:
    python, network = python_of("spynnaker"), layered([8, 12, 10, 6], delay=0.5)
    return on_spinnaker(python, spikeport.map(network, profile, inputs(100)), inputs(100, seed=2))


@check("spinnaker1", "Spikes of the Fashion-MNIST network", "The same")
def spinnaker_fashion(profile: str, given: Namespace) -> str:
    python, model = python_of("spynnaker"), path_of(given, "models") / FASHION
    data = load_data(given.fashion)
    return on_spinnaker(python, spikeport.map(model, profile, data), data.test.rows(slice(200)))


@check("spinnaker1", "Spikes of a small convolutional network", "The same")
def spinnaker_signed(profile: str, given: Namespace) -> str:
    python = python_of("spynnaker")
    deployment = spikeport.map(small_cnn(), profile, images(100))
    return on_spinnaker(python, deployment, images(100, seed=1))


@check("spinnaker1", "Spikes of the LeNet, at 16 steps", "The same")
def spinnaker_lenet(profile: str, given: Namespace) -> str:
    python, model = python_of("spynnaker"), path_of(given, "lenet")
    data = load_data(given.mnist)
    deployment = spikeport.map(model, profile, data, steps=16)
    return on_spinnaker(python, deployment, data.test.rows(slice(200)))


@check("spinnaker2", "Our prices, on the event rates of four loads", "A board's power meter")
def spinnaker2_power(profile: str, given: Namespace) -> str:
    """The loads are no networks that we could map, so this checks the prices alone."""
    errors = [f"{100 * (ours / watts - 1):+.0f} %" for _, watts, ours in energy_cases.spinnaker2()]
    return f"**Off by {', '.join(errors)}**, from the smallest load up"


@check(
    "spinnaker2-8bit", "Spikes of 40 recurrent neurons, on one sample", "A recording from the chip"
)
def spinnaker2_recording(profile: str, given: Namespace) -> str:
    return recorded(*recordings.spinnaker2(path_of(given, "nir"), profile))


@check("xylo-audio2", "Spikes of two levels", "`xylosim`")
def xylosim(profile: str, given: Namespace) -> str:
    python = python_of("xylosim")
    deployment = spikeport.map(layered([12, 24, 8]), profile, inputs(100))
    return spikes_in("xylosim", deployment, inputs(100, seed=2), python)


@check("xylo-audio2", "Spike trains of four recurrent networks", "The same")
def xylosim_trains(profile: str, given: Namespace) -> str:
    return recurrent_trains("xylosim", profile)


@check(
    "xylo-audio2",
    "Spikes of 40 recurrent neurons, on one repaired sample",
    "A recording from the chip",
)
def xylo_recording(profile: str, given: Namespace) -> str:
    return recorded(*recordings.xylo(path_of(given, "nir"), profile))


@check("dynap-se2", "Labels kept by a Yin-Yang network", "Rockpool's `DynapSim`")
def dynap(profile: str, given: Namespace) -> str:
    ours, theirs = dynapsim.with_mismatch(python_of("dynapsim"))
    return f"With mismatch we keep {ours:.1f} %, and it keeps {theirs:.1f} % with tuned biases"


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--lenet", type=Path, help="Quartz's LeNet, as .onnx")
    arguments.add_argument("--probes", type=Path, help="Quartz's measurements, as .csv")
    arguments.add_argument("--loads", type=Path, help="the loads of Quartz's network, as .npz")
    arguments.add_argument("--recording", type=Path, help="the recording of Göltz et al., as .npz")
    arguments.add_argument("--nir", type=Path, help="the NIR paper's graphs and recordings.npz")
    names = [each.measure.__name__ for each in CHECKS]
    arguments.add_argument("--only", nargs="+", choices=names, default=names, help="these rows")
    given = arguments.parse_args()
    header("Profile", "What is checked", "Against", "Result")
    for each in CHECKS:
        if each.measure.__name__ in given.only:
            row(each.cells(given))


if __name__ == "__main__":
    main()
