"""`spikeport export`."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, TypedDict, Unpack, cast

from hardware_profiles import load_profile
from mapper import Deployment, Options
from mapper.affine.mapping import AffineMapper
from mapper.kinds import checked_profile
from snn_models import Network
from spikeport.access import PathLike
from spikeport.analysis.validation.warnings import mapping_warnings
from spikeport.commands.calls import Call
from spikeport.commands.declaring import Flag, declared
from spikeport.commands.keywords import OUTPUT, AnyDeployment, LayoutKeywords, TaskKeywords
from spikeport.commands.options import limited
from spikeport.data.loading import samples_to_run
from spikeport.data.tasks import settle_task, task_of
from spikeport.errors import CrossCheckError, InputError, one_of, warn
from spikeport.exporters import targets
from spikeport.exporters.result import Export
from spikeport.exporters.verification import as_array, compared, of_one_length, run_export
from spikeport.folders import replace_files
from spikeport.readers.models import as_deployment, as_network

VERIFIED_SAMPLES = 200


class ExportKeywords(TypedDict, total=False):
    reader: str | None
    """For NIR: snntorch, norse, rockpool, or sinabs for speck."""
    approximate: bool
    """Allow the nearest thing that the target can hold."""
    force: bool
    """Write into a folder that has files."""


class VerifyKeywords(TypedDict, total=False):
    """Verification"""

    verify: Any
    """Run the export on this data, and compare it with our engine."""
    python: PathLike | None
    """The interpreter that runs it."""
    backend: str | None
    """PyNN's backend for that run: nest or brian2."""
    limit: Annotated[int | None, Flag(default=VERIFIED_SAMPLES)]
    """Verify on the first N samples."""


class _Keywords(ExportKeywords, VerifyKeywords, TaskKeywords, LayoutKeywords):
    pass


@declared
def export(
    deployment: AnyDeployment,
    to: Annotated[str, "spynnaker, brainscales, lava, xylo, sanafe, nir, brian2, nest or pynn."],
    output: Annotated[PathLike, OUTPUT, "The folder to write."],
    **keywords: Unpack[_Keywords],
) -> Export:
    """Write a folder that the simulator `to` runs without Spikeport.

    `verify` is data to run it on, in the interpreter `python`. Raises `CrossCheckError`, which
    carries the result, if it is further from our engine than its target explains.
    """
    inputs, folder = Call(export, locals()).input_files(), Path(output)
    to, verify, python = (
        _choice("--to", to, targets.TARGETS),
        keywords["verify"],
        keywords["python"],
    )
    reader = keywords["reader"] and _choice("--reader", keywords["reader"], targets.READERS)
    backend = keywords["backend"] and _choice("--backend", keywords["backend"], ("nest", "brian2"))
    _check_flags(to, reader, verify is not None, python, backend)
    targets.check_folder(folder, keywords["force"])
    deployment = as_deployment(deployment, "export")
    samples, task = None, keywords["task"] or deployment.task
    if verify is not None:
        samples = samples_to_run(deployment, verify, keywords["target"], layout=keywords["layout"])
        samples = of_one_length(limited(samples, keywords["limit"]))
        task = task_of(as_network(deployment), samples, task)
    task = settle_task(task, None, deployment.n_outputs, "The deployment", deployment.head)
    draft = targets.Drafter(_mapped_anew).drafted(
        deployment, to, reader, keywords["approximate"], task
    )
    result = targets.summary(draft, to, reader, deployment.profile.name, folder)
    targets.publish(draft.files | targets.descriptions(draft, result), folder, inputs)
    warn(mapping_warnings(deployment))
    if samples is None:
        return result
    command = [os.fspath(python or sys.executable), os.fspath(folder.absolute() / "run.py")]
    draft.target += f" on {backend or 'nest'}" if to == "pynn" else ""
    command += ["--backend", backend] if backend else []
    found = run_export(command, as_array(samples.rows()), draft.target, result.install or "")
    if "simulator" in found:  # the script chose one, which stood in for the target
        draft.checked = str(found["simulator"])
    verification = compared(found, deployment, draft, samples, task == "classify")
    result = result.model_copy(update={"verification": verification})
    replace_files(folder, targets.descriptions(draft, result))
    if verification.passed is False:
        raise CrossCheckError(
            f"{verification.simulator} disagrees with our engine, by "
            f"{verification.from_engine.max:.3g} windows where {verification.tolerance:.3g} is "
            "expected, or in the number of spikes or events. " + draft.if_it_disagrees,
            result,
        )
    return result


def _mapped_anew(deployment: Deployment, profile: str, steps: int | None) -> Deployment:
    """An affine spiking network on another chip, as with --plain, which needs no samples."""
    network, options = cast(Network, as_network(deployment)), Options(steps=steps)
    chip = checked_profile(network, load_profile(profile), options)
    return AffineMapper(network, chip, options).plain(deployment.window)


def _choice(flag: str, value: Any, allowed: Sequence[str]) -> str:
    return one_of(flag, str(value).strip().lower(), allowed)


def _check_flags(to: str, reader: str | None, verify: bool, python: Any, backend: Any) -> None:
    if reader and to != "nir":
        raise InputError(f"--reader names a reader of NIR, but --to is {to}; use --to nir.")
    if backend and to != "pynn":
        raise InputError(f"--backend is PyNN's, but --to is {to}; leave it out.")
    if (python or backend) and not verify:
        raise InputError(
            "--python and --backend say how to verify; add --verify DATA. Later, give --backend "
            "to the export's run.py."
        )
    if verify and to == "nir" and not reader:
        raise InputError(
            "No reader runs a graph that follows NIR's own equations, so there is nothing to "
            f"verify it in. Add --reader {' or '.join(targets.READERS)}."
        )
