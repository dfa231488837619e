"""A deployment as the parameters of sPyNNaker's stock `IF_curr_exp`, with steps of 1 ms."""

import math
from typing import Any

import numpy as np

from hardware_profiles import load_profile
from hardware_profiles.accepting import SETTINGS, free
from hardware_profiles.neurons.time_constants import TimeConstants, time_constants
from mapper.placement.real_time import packet_buffer
from simulator import Program
from spikeport.exporters.draft import SCRIPTS, Draft

# The profile that describes the neuron; any other with the same arithmetic will do.
STOCK = "spinnaker1"
# Every other key of the rule must equal the stock neuron's.
_ACCEPTED = free("steps", "step", "threshold_min", "threshold_max", "delay_max", "refractory_max")
_OF_POPULATIONS = free("current_decays", "potential_decays", "biases", "exp_series")
_ONE = 2**15  # in the chip's fixed point
_WEIGHT_SHIFT, _LARGEST_WEIGHT, _LONGEST_DELAY, _NEURONS_PER_CORE = 15, 2**16 - 1, 31, 256
_USUAL_BUFFER = 256  # packets
_STOCK_TAU_MS = 31_507  # from which the binary derives the profile's own decays
_INSTANT_MS = 2**-6  # with which a step keeps nothing
_PLACEMENT = (
    "The neurons that Spikeport put on one core, as `cores` in `parameters.npz` lists them, form "
    "one population, and a run on the virtual board checks that sPyNNaker keeps each on one core. "
    "sPyNNaker chooses where those cores lie, and adds others, such as those for the inputs."
)
_STEPS = [
    "Install sPyNNaker, and name your board or its server in `.spynnaker.cfg`. An EBRAINS job has "
    "both already.",
    "Run `python run.py x.npy out.npz --machine board`. Without that flag no chip runs, and no "
    "machine is contacted. The script sets the time scale, the weights' shift and the packet "
    "buffers, and resets the chip after each sample.",
    "For an EBRAINS job, run `python pack_job.py x.npy job` instead. EBRAINS's client uploads only "
    "Python files, so this packs the network and the samples into the one script `job/run.py`. "
    'Submit it with `nmpi.Client(USER).submit_job("job", "SpiNNaker", COLLAB)`. Pack it again '
    "after any change to this folder.",
    "Read sPyNNaker's warnings in the log. If it reports lost or late packets, raise `TIME_SCALE` "
    "or `PACKET_BUFFER` in `run.py`.",
    "Fetch `out.spikes.npz`, which is the recording, ready to be scored as below.",
]


def to_spynnaker(draft: Draft) -> None:
    program = draft.deployment.program
    if lacking := _lacking(program):
        raise draft.refusal(lacking, STOCK)
    draft.extra_parameters = _cells(program) | {
        "cores": program.cores[program.spiking],
        "one": _ONE,
        "summed_weight": 2**_WEIGHT_SHIFT - 1,
        "time_scale": max(math.ceil(1e3 * (program.neuron.unit_seconds or 0) - 1e-9), 1),
        "packet_buffer": packet_buffer(program) or _USUAL_BUFFER,
        "single_spikes": program.single_spikes,
        "saves_spikes": True,
    }
    draft.held = "sPyNNaker's IF_curr_exp has the same integer rule."
    draft.checked = "sPyNNaker's virtual board, and its compiled neuron in an ARM emulator"
    draft.placement, draft.steps = _PLACEMENT, _STEPS
    for name in ("spinnaker_core.py", "pack_job.py"):
        draft.files[name] = (SCRIPTS / name).read_bytes()
    draft.runs("spynnaker")


def _lacking(program: Program) -> str | None:
    """sPyNNaker cuts a weight to 16 bits in silence, so everything is checked here."""
    rule, stock = program.profile.stepped, load_profile(STOCK).stepped
    assert stock is not None
    if rule is None:
        return "the continuous time"
    accepted = _ACCEPTED if program.populations else _ACCEPTED | _OF_POPULATIONS
    if not program.within(accepted, SETTINGS, like=stock):
        return "the integer rule"
    _, _, weights, delays = program.synapses()
    cores = program.cores[program.spiking]
    limits = {
        "the weights past 16 bits": abs(weights).max(initial=0) > _LARGEST_WEIGHT << _WEIGHT_SHIFT,
        f"the delays past {_LONGEST_DELAY} steps": delays.max(initial=0) > _LONGEST_DELAY,
        "the thresholds past 31 bits": program.thresholds[program.spiking].max() >= 2**31,
        "the refractory times past 16 bits": np.max(program.settings.refractory) >= 2**16,
        f"the cores past {_NEURONS_PER_CORE} neurons": cores.min() < 0
        or np.bincount(cores).max() > _NEURONS_PER_CORE,
    }
    return next((what for what, passed in limits.items() if passed), None)


def _cells(program: Program) -> dict[str, Any]:
    """A capacitance of `tau_m` makes the resistance 1, so a bias is a resting potential."""
    found, rule = program.settings, program.profile.stepped
    assert rule is not None
    tau_m, table = membrane_tau_ms(found.potential_decay), _table()
    usual = found.current_decay == rule.current_decay.fraction
    tau_syn = np.where(usual, _STOCK_TAU_MS, table.tau_steps[table.index(found.current_decay)])
    cells = {
        **{"tau_m": tau_m, "cm": tau_m, "tau_syn_E": tau_syn, "tau_syn_I": tau_syn},
        "v_rest": found.bias / _ONE,
        "v_thresh": np.minimum(found.thresholds, 2**31 - 1) / _ONE,
        "tau_refrac": found.refractory,
    }
    return {key: np.zeros(len(found.thresholds)) + values for key, values in cells.items()}


def membrane_tau_ms(decay: Any) -> Any:
    """The binary uses the exponential of a current, and rounds its decay up to 15 bits."""
    table = _table()
    taus = np.append(table.tau_steps, _INSTANT_MS)
    return taus[np.searchsorted(np.ceil(table.decays * _ONE), np.multiply(decay, _ONE))]


def _table() -> TimeConstants:
    stock = load_profile(STOCK).stepped
    assert stock is not None
    return time_constants(stock.exp_series)
