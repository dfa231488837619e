"""What Brian2, NEST and PyNN hold."""

from typing import Any

import numpy as np

from mapper.affine.approximation import with_folded_delays
from simulator import Program
from spikeport.exporters.draft import Draft

_STAMP = "Brian2 integrates the same equations, and spikes carry their time within the step."


def to_brian2(draft: Draft) -> None:
    from simulator.brian import continuous, runner, stepped

    deployment = draft.deployment
    if deployment.profile.stepped:
        model, draft.held = stepped.equations(deployment.program), draft.in_brian2
        draft.extra_parameters |= _own_settings(deployment.program)
        draft.runs("brian2_stepped")
    else:
        draft.need_continuous_time()
        model, draft.held, draft.tolerance_steps = continuous.equations(True), _STAMP, 1.0
        draft.runs("brian2_continuous")
    entries = (
        f"{name} = {_source(entry)}" for name, entry in {"INPUT": runner.INPUT, **model}.items()
    )
    title = '"""The model, as keyword arguments for Brian2."""'
    draft.files["equations.py"] = "\n\n".join([title, *entries]) + "\n"


def _own_settings(program: Program) -> dict[str, Any]:
    """What the equations need of each neuron, and how Brian2's ticks count the chip's steps."""
    from simulator.brian import floats, stepped

    values = stepped.variables(program)
    return {
        "setting_names": np.array(list(values)),
        "settings": np.array(list(values.values()), float),
        "ticks": floats.ticks(program),
        "input_ticks": stepped.delay_ticks(program, np.zeros(()), from_host=True),
        "spike_ticks": stepped.delay_ticks(program, np.zeros(()), from_host=False),
    }


def _source(value: Any, indent: str = "") -> str:
    """Python text for our own equations, a statement a line. Nothing of the user's is in them."""
    inner = indent + "    "
    if isinstance(value, dict):
        entries = (f"{inner}{key!r}: {_source(entry, inner)},\n" for key, entry in value.items())
        return f"{{\n{''.join(entries)}{indent}}}"
    if isinstance(value, str) and "\n" in value:
        lines = (f"{inner}{line.strip()}\n" for line in value.splitlines() if line.strip())
        return f'"""\n{"".join(lines)}{indent}"""'
    return repr(value)


def to_nest(draft: Draft) -> None:
    draft.need_continuous_time()
    draft.held = "iaf_psc_exp_ps is the same neuron, with spikes and delays off the grid."
    draft.tolerance_steps = draft.nest_tolerance_windows * draft.deployment.program.steps
    draft.runs("nest")


def to_pynn(draft: Draft) -> None:
    draft.need_continuous_time()
    draft.runs("pynn")
    if draft.deployment.program.signed:
        draft.deployment = with_folded_delays(draft.deployment)
        if any(block.delays is not None for block in draft.deployment.levels):
            draft.need_positive_weights("rounding its delays to PyNN's steps can change any spike")
        draft.held = "PyNN's NEST back end runs the same neuron, with spikes off the grid."
        draft.tolerance_steps = draft.nest_tolerance_windows * draft.deployment.program.steps
        return
    draft.tolerance_steps = 1.0
    if any(block.delays is not None for block in draft.deployment.levels):
        draft.differences.append("PyNN rounds delays to whole steps.")
    draft.differences.append(
        "Time constants are cut to 100,000 windows. The Brian2 back end also puts spikes on its "
        "grid, and needs equal time constants moved apart by 1 %."
    )
