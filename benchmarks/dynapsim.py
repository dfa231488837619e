"""Labels kept on `dynap-se2`: our linear neuron against Rockpool's nonlinear `DynapSim`.

Rockpool needs an interpreter of its own: `pip install rockpool==3.1.0 jax==0.4.38`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

import spikeport
from benchmarks.common import header, parser, row
from mapper import Deployment
from mapper.fitting.decoder import AnalyticTargets
from simulator.chip import Chip, Circuits
from simulator.spikes import Spikes
from snn_base.values import Floats
from tests.peers.launch import run_script
from tests.support import TRAINED, changed

# Chips differ by over 10 points, so the mean of a few would say little.
CHIPS, SEARCH_SAMPLES, FIT_SAMPLES = 100, 100, 500
SPREAD = 0.1  # of each parameter: Rockpool's default, which is 30 % at three standard deviations
OURS, THEIRS = "Ours, linear", "DynapSim, best biases"
STEP = 20e-6  # DynapSim needs steps longer than its input pulse of 10 µs
DARK = 0.5e-12  # the least current, in amperes
# The first of each is Rockpool's default. A threshold well below the gain current keeps the
# membrane's voltage nearly linear, and its positive feedback weak.
GAINS, THRESHOLDS = (21.3e-12, 1e-9), (1e-7, 1e-9, 1e-11)


@dataclass(frozen=True)
class Setting:
    """What all neurons of a core share, in amperes."""

    gain: float
    threshold: float
    unit: float = 1e-9  # the current of the least weight

    def __str__(self) -> str:
        currents = {"Igain_mem": self.gain, "Ispkthr": self.threshold, "Iw_0": self.unit}
        return ", ".join(f"{name} {1e12 * value:,.0f} pA" for name, value in currents.items())


@dataclass(frozen=True)
class Run:
    setting: Setting
    chip: int | None = None  # which of our simulated chips gives the weights


def arrays(deployment: Deployment, run: Run) -> dict[str, Floats]:
    """One run's share of the peer's input. Rockpool itself draws the neurons' mismatch."""
    program, setting = deployment.program, run.setting
    circuits = Circuits(program, None if run.chip is None else Chip(0, run.chip))
    biases = {
        "Igain_mem": setting.gain,
        "Ispkthr": setting.threshold,
        "Itau_mem": DARK,  # the slowest leaks, as in the profile
        "Itau_syn": DARK,
        "Idc": 3 * DARK,  # with the synapse's own dark current, it cancels the leak at rest
        "Iref": 10e-12,  # refractory for 0.1 s, so that a neuron fires once
    }
    (layer,) = circuits.projections
    return {name: np.full(layer.size, value) for name, value in biases.items()} | {
        "weights": layer.matrix / program.weight_units[0] * setting.unit,
        "spreads": np.array(0.0 if run.chip is None else SPREAD),
    }


def in_dynapsim(python: str, deployment: Deployment, x: Floats, runs: Sequence[Run]) -> Floats:
    """[run, sample, output neuron] what the decoder reads."""
    shift, inputs = deployment.encode(x)
    parts = [arrays(deployment, run) for run in runs]
    stacked = {name: np.array([part[name] for part in parts]) for name in parts[0]}
    run = {"inputs": inputs, "duration": deployment.program.latency, "step": STEP}
    spikes, reads = Spikes.blank(deployment.program, len(x)), []
    for times in run_script("dynapsim", stacked | run, python)["times"]:
        spikes.chip_times[:] = np.hstack([inputs, times])
        reads.append(deployment.host.decoder_inputs(shift, spikes))
    return np.array(reads)


def tuned(python: str, deployment: Deployment, x: Floats) -> dict[Setting, float]:
    """Each pair of biases at its best weight scale, and the output error that is left on `x`."""
    wanted = deployment.known_source.network(x)
    best = [Setting(*pair) for pair in product(GAINS, THRESHOLDS)]
    # Each round searches around the last one's best, in octaves.
    for octaves in (np.arange(-4, 7), np.arange(-3, 4) / 5, np.arange(-3, 4) / 30):
        tried = [[replace(own, unit=own.unit * 2.0**k) for k in octaves] for own in best]
        read = in_dynapsim(python, deployment, x, [Run(own) for line in tried for own in line])
        misses = np.array([deployment.host.decoder(own) - wanted for own in read])
        errors = np.sqrt(np.mean(misses**2, axis=(1, 2))).reshape(len(best), -1)
        best = [line[index] for line, index in zip(tried, errors.argmin(axis=1), strict=True)]
    return dict(zip(best, errors.min(axis=1), strict=True))


def labels_kept(deployment: Deployment, x: Floats, reads: Sequence[Floats]) -> Floats:
    """[decoder as mapped or refitted, chip] in percent. The training samples come first in `x`."""
    network, kept = deployment.known_source.network, []
    targets = AnalyticTargets(network, deployment.host, x[:FIT_SAMPLES])
    labels = network(x[FIT_SAMPLES:]).argmax(axis=1)
    for read in reads:
        refitted = targets.with_best_decoder(deployment, read[:FIT_SAMPLES]).deployment
        outputs = [own.host.decoder(read[FIT_SAMPLES:]) for own in (deployment, refitted)]
        kept.append([100 * np.mean(own.argmax(axis=1) == labels) for own in outputs])
    return np.transpose(kept)


def cases(best: Setting, stock: Setting) -> dict[tuple[str, str], list[Run]]:
    return {
        (THEIRS, "none"): [Run(best)],
        ("DynapSim, default gain and threshold", "none"): [Run(stock)],
        (THEIRS, "10 %"): [Run(best, n) for n in range(CHIPS)],
    }


def mapped(unprepared: bool) -> Deployment:
    """A mapping that is `unprepared` for the gains' mismatch shows more of its effect."""
    profile = spikeport.profiles("dynap-se2")
    expected = changed("dynap-se2", noise__gain_spread=0.0) if unprepared else profile
    return spikeport.map(TRAINED, expected, "yin-yang").changed(profile=profile)


def compared(
    python: str, unprepared: bool = False
) -> tuple[dict[tuple[str, str], Floats], Setting, Setting]:
    """The labels kept by each neuron and mismatch; the best biases, and the default ones."""
    deployment = mapped(unprepared)
    train, test = (spikeport.yin_yang(split)[0] for split in ("train", "test"))
    errors = tuned(python, deployment, train[:SEARCH_SAMPLES])
    best, stock = min(errors, key=errors.__getitem__), next(iter(errors))
    x, theirs = np.vstack([train[:FIT_SAMPLES], test]), cases(best, stock)
    reads = iter(in_dynapsim(python, deployment, x, [r for runs in theirs.values() for r in runs]))
    kept = {}
    for mismatch, chips in (("none", [None]), ("10 %", range(CHIPS))):
        ours = [spikeport.simulate(deployment, x, chip=chip).decoder_inputs for chip in chips]
        kept[OURS, mismatch] = labels_kept(deployment, x, ours)
    for names, runs in theirs.items():
        kept[names] = labels_kept(deployment, x, [next(reads) for _ in runs])
    return kept, best, stock


def with_mismatch(python: str) -> tuple[float, float]:
    """The percentage of labels that we keep, and `DynapSim` with its best biases."""
    kept = compared(python)[0]
    return kept[OURS, "10 %"][0].mean(), kept[THEIRS, "10 %"][0].mean()


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--python", required=True, help="the interpreter that has Rockpool")
    arguments.add_argument("--unprepared", action="store_true", help="map as if gains were equal")
    given = arguments.parse_args()
    kept, best, stock = compared(given.python, given.unprepared)
    header("Neuron", "Mismatch", "Labels kept, decoder as mapped", "Decoder refitted")
    for names, decoders in kept.items():
        cells = (
            f"{own.mean():.1f} %" + f" (± {own.std():.1f})" * (len(own) > 1) for own in decoders
        )
        row([*names, *cells])
    print(f"\nWith mismatch: the mean and standard deviation of {CHIPS} chips.")
    print(f"Best: {best}.\nDefault: {stock}.")


if __name__ == "__main__":
    main()
