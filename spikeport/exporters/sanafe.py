"""A placed Loihi 1 network for SANA-FE, which counts its events and times its steps."""

import numpy as np

from hardware_profiles import load_profile
from hardware_profiles.accepting import DECAYS, LIMITS
from simulator import Program
from snn_base.values import Floats, Ints
from spikeport.exporters.draft import CannotHoldError, Draft

STOCK = "loihi1"
_MESH = ("per_chip", "per_tile", "mesh_height")
_DIFFERENCE = (
    "In SANA-FE a neuron never fires twice, and its current never wraps around. Its spikes are the "
    "chip's as long as neither happens there."
)
_PLACEMENT = (
    "Each neuron is on the core that Spikeport chose, which `cores` in `parameters.npz` lists."
)
_NOTES = [
    "SANA-FE's neuron gets the deployment's whole weights and thresholds. It sums without leak, "
    "fires above its threshold, resets to zero, and has the chip's lowest potential. A spike "
    "arrives one step later. Its current is a float, where Loihi's has 24 bits, and one step's "
    "input 22. SANA-FE does not check the limits on a core's memory, axons and formats.",
    "A resting neuron of SANA-FE drops its input, where Loihi's adds it to its current. It would "
    "miss the inhibition that prevents a second spike, so here it rests until the run ends. "
    "Loihi's wakes after at most 62 steps, so in a longer run SANA-FE can charge for fewer active "
    "neurons.",
    "The prices and the mesh come from the `loihi.yaml` of your SANA-FE. For each core in use, the "
    "script adds one to the first tile, which stands in for the host and sends a share of the "
    "input spikes. Every synaptic event has the price of dense storage, unless you give `run.py` "
    "the flag `--synapses sparse`.",
    "For each sample, `out.npz` also has SANA-FE's counts: `fired` (all spikes, with those of the "
    "inputs), `messages`, `hops` and `synaptic_events`. `step_seconds` has the time of each step "
    "under its `detailed` model. That leaves out the reset between samples, and the time that a "
    "real host needs to send its messages. Spikeport's reports charge both apart from the steps.",
]


def to_sanafe(draft: Draft) -> None:
    program, stock = draft.deployment.program, load_profile(STOCK)
    assert stock.stepped is not None
    assert stock.cores is not None
    if not program.profile.stepped:
        raise draft.refusal("the continuous time", STOCK)
    if not program.single_spikes:
        raise CannotHoldError(
            "SANA-FE does not round a leak as the chip does, and its inputs send at most one spike "
            "a step, so this export takes no spike-train network."
        )
    if not program.within(LIMITS | DECAYS, like=stock.stepped):
        raise draft.refusal("the integer rule", STOCK)
    if program.settings.current_decay or program.settings.potential_decay:
        raise draft.refusal("the rounded leak", STOCK)
    if any(getattr(program.profile.cores, k, None) != getattr(stock.cores, k) for k in _MESH):
        raise draft.refusal("the mesh of cores", STOCK)
    _check_size(program, stock.cores.per_chip, stock.cores.neurons)
    parts = (part for level in program.projections for part in level.parts)
    if any(np.any(getattr(part, "all_delays", 0)) for part in parts):
        raise CannotHoldError(
            "This network has synaptic delays, and the export to SANA-FE holds none, since "
            f"SANA-FE's do not reach the chip's {stock.stepped.delay_max} steps."
        )
    draft.extra_parameters = {
        "cores": program.cores,
        **_synapses(program),
        "lowest_potential": stock.stepped.potential.least,
        "saves_spikes": True,
    }
    draft.differences.append(_DIFFERENCE)
    if program.profile.noise.random:
        draft.differences.append(
            f"It is the nominal chip, without the mismatch and noise of {program.profile.name}."
        )
    draft.placement, draft.notes = _PLACEMENT, [*_NOTES]
    draft.if_it_disagrees = (
        "SANA-FE has no repeated spikes and no overflows of the current; validate counts both. "
        "Use --to brian2 for the chip's exact spikes."
    )
    draft.runs("sanafe")


def _synapses(program: Program) -> dict[str, Ints | Floats]:
    """As we count them: `Program.synapses` merges those that join the same two neurons."""
    loops = np.flatnonzero(program.inhibition)
    listed: list[tuple[Ints, Ints, Floats]] = [(loops, loops, -program.inhibition[loops])]
    for level, neurons in zip(program.projections, program.level_slices[1:], strict=True):
        for weights, sources, starts in (part.listed() for part in level.parts):
            targets = np.repeat(np.arange(neurons.start, neurons.stop), np.diff(starts))
            listed.append((sources, targets, weights))
    sources, targets, weights = map(np.concatenate, zip(*listed, strict=True))
    return {"sources": sources, "targets": targets, "weights": weights, "delays": 0 * sources}


def _check_size(program: Program, cores: int, neurons: int) -> None:
    used = np.bincount(program.cores[program.spiking])
    if len(used) > cores or used.max() > neurons:
        raise CannotHoldError(
            f"SANA-FE simulates one chip, with {cores} cores of {neurons:,} neurons, but this "
            f"network takes {len(used):,} cores, of which the fullest has {used.max():,}."
        )
