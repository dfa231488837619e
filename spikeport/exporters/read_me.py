"""An export's README.md: what it is, what was verified, and the way to a chip and back."""

import re
import textwrap

from spikeport.exporters.draft import Draft
from spikeport.exporters.result import Export
from spikeport.results.terminal import WIDTH
from spikeport.results.wording import counted, number, percent

MARK = "<!-- Spikeport wrote this file, and a new export into this folder replaces it. -->"
_NO_CHIP = (
    "This export is for a simulator, and leads to no chip. For a chip, map the model to its "
    "profile, and export with `--to spynnaker`, `--to brainscales`, `--to lava` or `--to xylo`."
)
_STREAM = (
    "The samples stream: sample k starts in step k * {period}, and the host clears nothing. A "
    "spike of neuron n in step t belongs to sample (t - start) // {period}, where start is "
    "`turn_starts[n]` in `parameters.npz`, with n counted from the first neuron after the inputs."
)
_SCORING = """\
Keep the deployment file from which this folder was made. List the chip's spikes in a CSV or `.npz`
file, with the columns `sample` (the row of your data, from 0), `neuron` (level by level from 0,
with the {inputs:,} inputs first) and `time` (from that sample's start, in {unit}). Then run:

    spikeport validate DEPLOYMENT DATA --recorded SPIKES --time-unit {flag}"""


def read_me(draft: Draft, export: Export) -> str:
    program = draft.deployment.program
    unit = program.neuron.time_unit
    steps = [_filled(f"{k}. {step}", "   ") for k, step in enumerate(draft.steps, start=1)]
    sections = {
        "What this is": _what(draft, export),
        "What was verified": _filled(_verified(draft, export)),
        "The steps to a real chip": "\n".join(steps) or _filled(_NO_CHIP),
        "How to score a recording": _SCORING.format(
            inputs=program.n_inputs, unit={"s": "seconds"}.get(unit, unit), flag=unit
        ),
    }
    parts = (f"## {title}\n\n{text}\n" for title, text in sections.items())
    return "\n".join([f"{MARK}\n# A network for {draft.target}\n", *parts])


def _what(draft: Draft, export: Export) -> str:
    deployment = draft.deployment
    neurons = counted(deployment.program.n_total - deployment.program.n_inputs, "neuron")
    text = _filled(
        f"Spikeport {export.version} mapped a trained {deployment.coding.words.kind} to the "
        f"profile {_quoted(export.profile)}, where it has {neurons}. The export is "
        f"{'exact' if export.exact else 'approximate'}. {_inert(export.reason)}"
    )
    if period := deployment.program.stream_period:
        text += "\n\n" + _filled(_STREAM.format(period=period))
    placement = draft.placement or f"{draft.target} takes no placement of neurons on cores."
    text = "\n\n".join([text, *map(_filled, [placement, *draft.notes])])
    if "run.py" not in export.files:
        return text
    usage = "It needs nothing of Spikeport. This writes the outputs for the samples in `x.npy`:"
    return f"{text}\n\n{usage}\n\n    {export.install}\n    python run.py x.npy out.npz"


def _verified(draft: Draft, export: Export) -> str:
    never = "No export of Spikeport is known to have run on a chip."
    if (checked := export.verification) is None:
        how = f"`spikeport export --verify DATA` runs it on {draft.checked or draft.target}."
        return f"This folder has not been run. {how if 'run.py' in export.files else ''} {never}"
    verdicts = {
        True: "That is within what this target should differ by.",
        False: "**That is more than this target should differ by, so do not use this export.**",
        None: "An approximate export promises no limit.",
    }
    gap = checked.from_engine.max or 0
    found = f"differ from those of Spikeport's engine by at most {number(gap)} of the run's window"
    if not gap and checked.passed:
        found, verdicts[True] = "equal those of Spikeport's engine", ""
    kept = f" It keeps {percent(checked.agreement)} of the model's labels."
    loads = "".join(f" {name}: {value}." for name, value in checked.loads())
    return (
        f"It ran {counted(checked.samples, 'sample')} of {_quoted(checked.data)} on "
        f"{draft.checked or checked.simulator}. Its spikes {found}. {verdicts[checked.passed]}"
        f"{kept if checked.agreement is not None else ''}{loads} {never}"
    )


def _quoted(name: str) -> str:
    return f'"{_inert(name)}"'


def _inert(text: str) -> str:
    """Names of profiles and files are the user's, and must not become links or markup."""
    return re.sub(r"([\\`*<>\[\]&#])", r"\\\1", text)


def _filled(text: str, indent: str = "") -> str:
    wrapper = textwrap.TextWrapper(
        WIDTH, "", indent, break_long_words=False, break_on_hyphens=False
    )
    return wrapper.fill(" ".join(text.split()))
