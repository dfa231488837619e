"""A deployment as BrainScaleS-2's whole-number synapses, and a script for `pynn_brainscales`."""

import io
from typing import Any

import numpy as np

from hardware_profiles import load_profile
from simulator import Program
from spikeport.exporters.draft import SCRIPTS, Draft
from spikeport.exporters.simulators import to_brian2

STOCK = "brainscales2"
_LARGEST_WEIGHT, _SYNAPSES_PER_CIRCUIT, _CIRCUITS = 63, 256, 512
_TAUS = ("tau_mem", "tau_syn")
_NEVER_RUN = (
    "The script for the chip has never run on the makers' software, pynn_brainscales. Its calls "
    "were only checked against that package's source."
)
_PLACEMENT = (
    "Spikeport only counts the neuron circuits that the network needs, so it has no placement to "
    "pass on. The makers' software chooses the circuits and the routes."
)
_NOTES = [
    "`synapses.csv` has a row for each synapse, with its `source`, `target` and a whole `weight` "
    "from -63 to 63. Neurons are numbered level by level, the inputs first. A strong weight takes "
    "several rows, and a neuron with over 256 synapses takes several joined circuits. `gains` in "
    "`parameters.npz` says what weight 1 is worth to each neuron, in thresholds a step.",
    "Offline, `run.py` uses jaxsnn if that is installed and the membrane's time constant is once "
    "or twice the synapse's, and otherwise Brian2.",
]
_STEPS = [
    f"**{_NEVER_RUN}** Expect to mend it, in `brainscales_chip.py`. The makers' router may also "
    "refuse a network that we count as fitting.",
    "Where `pynn_brainscales` has a chip, run `python run.py x.npy out.npz --machine board`. "
    "Without that flag no chip runs, and no machine is contacted.",
    "For an EBRAINS job, run `python pack_job.py x.npy job` instead. EBRAINS's client uploads only "
    "Python files, so this packs the network and the samples into the one script `job/run.py`. "
    'Submit it with `nmpi.Client(USER).submit_job("job", nmpi.BRAINSCALES2, COLLAB, '
    'command="run.py")`. Pack it again after any change to this folder.',
    "The script calibrates the chip, measures each neuron's gain, and scales that neuron's weights "
    "from `synapses.csv` to suit it. If it says that the gain is too low or too high, change "
    "`SYNAPTIC_BIAS` in `brainscales_chip.py`.",
    "It does not reset the neurons, but plays the samples 20 time constants apart, which is slower "
    "than the rate in Spikeport's reports. It takes the measured latency out of each spike once, "
    "so the time that a spike needs from one level to the next remains in the recording.",
    "Fetch `out.spikes.npz`, which is the recording, ready to be scored as below.",
]


def to_brainscales(draft: Draft) -> None:
    program = draft.deployment.program
    if lacking := _lacking(program):
        raise draft.refusal(lacking, STOCK)
    to_brian2(draft)
    draft.differences = [f"Offline, it has no mismatch or noise. {_NEVER_RUN}"]
    draft.files["on_brian2.py"] = draft.files["run.py"]
    for name in ("brainscales_chip.py", "on_jaxsnn.py", "pack_job.py"):
        draft.files[name] = (SCRIPTS / name).read_bytes()
    draft.files["synapses.csv"] = _table(program)
    step_s = program.clock.window / program.steps
    thresholds = program.thresholds[program.spiking] * (1 + program.profile.noise.threshold_bias)
    draft.extra_parameters |= {
        # [spiking neuron] the slope that weight 1 starts, in thresholds a step
        "gains": _units(program)[program.spiking] * step_s / thresholds,
        "step_us": 1e6 * step_s,
        "refractory_us": 1e6 * program.refractory,
        "saves_spikes": True,
    }
    draft.checked = "jaxsnn, or on Brian2 where that cannot run it"
    draft.placement, draft.notes, draft.steps = _PLACEMENT, [*_NOTES], _STEPS
    draft.runs("brainscales")


def _units(program: Program) -> Any:
    """[neuron] what weight 1 of a synapse onto it is worth."""
    strongest = [program.strongest_synapse(k) for k in range(len(program.projections))]
    sizes = [level.size for level in program.projections]
    return np.repeat([1.0, *strongest], [program.n_inputs, *sizes]) / _LARGEST_WEIGHT


def _lacking(program: Program) -> str | None:
    rule, stock = program.profile.continuous, load_profile(STOCK).continuous
    assert stock is not None
    if rule is None:
        return "the integer rule"
    if not rule.fastest_rise:
        return "the unlimited synapses"
    _, targets, weights, delays = program.synapses()
    totals = abs(weights) / _units(program)[targets]
    fan_in = np.bincount(targets, np.ceil(np.rint(totals) / _LARGEST_WEIGHT))
    ranges = ([getattr(stock, f"{tau}_{end}") for end in ("min", "max")] for tau in _TAUS)
    limits = {
        "the weights past 6 bits": not np.allclose(totals, np.rint(totals), rtol=0, atol=1e-6),
        "the synaptic delays": delays.any(),
        "the time constants": any(
            not low * (1 - 1e-9) <= getattr(rule, tau) <= high * (1 + 1e-9)
            for tau, (low, high) in zip(_TAUS, ranges, strict=True)
        ),
        "the runs past the longest refractory time": program.inhibition.any()
        or program.refractory > (stock.refractory_max or 0),
        f"the networks past {_CIRCUITS} circuits": np.ceil(fan_in / _SYNAPSES_PER_CIRCUIT).sum()
        > _CIRCUITS,
    }
    return next((what for what, passed in limits.items() if passed), None)


def _table(program: Program) -> bytes:
    """A strong weight takes several rows: full synapses, and one with the rest."""
    sources, targets, weights, _ = program.synapses()
    totals = np.rint(weights / _units(program)[targets]).astype(int)
    counts = -(-abs(totals) // _LARGEST_WEIGHT)
    own = np.repeat(np.arange(len(totals)), counts)
    before = np.arange(len(own)) - (counts.cumsum() - counts)[own]
    sizes = np.minimum(abs(totals[own]) - _LARGEST_WEIGHT * before, _LARGEST_WEIGHT)
    rows = np.column_stack([sources[own], targets[own], np.sign(totals[own]) * sizes])
    np.savetxt(text := io.BytesIO(), rows, "%d", ",", header="source,target,weight", comments="")
    return text.getvalue()
