"""The targets, and how a draft for one becomes a folder."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path

from mapper import Deployment
from mapper.placement import lava_neuron
from snn_base import head, leaky, spike_times
from snn_models.origin import Task
from spikeport import portable
from spikeport.access import InputFiles, check_writable, npz_bytes
from spikeport.errors import InputError
from spikeport.exporters import brainscales, lava, sanafe, simulators, spynnaker, xylo
from spikeport.exporters.draft import SCRIPTS, CannotHoldError, Draft
from spikeport.exporters.families import draft_of
from spikeport.exporters.parameters import on_samples
from spikeport.exporters.read_me import MARK, read_me
from spikeport.exporters.result import Export
from spikeport.folders import WORK, replace_files

MANIFEST, READ_MES = "export.json", ("README.md", "SPIKEPORT.md")
_BRIAN2 = 'brian2 "numpy<2.4"'
# For each target or reader: its name in messages, and the line that installs it.
SIMULATORS = {
    "brian2": ("Brian2", f"pip install {_BRIAN2}"),
    "nest": ("NEST", "pip install nest-simulator"),
    "pynn": ("PyNN", f"pip install pynn nest-simulator {_BRIAN2}"),
    "lava": ("Lava", "python3.10 -m pip install lava-nc==0.10.0  # Intel has archived Lava"),
    "xylo": ("Xylo", "pip install xylosim==0.1.3  # it needs a C++ compiler"),
    "spynnaker": ("sPyNNaker", "pip install 'sPyNNaker==1!7.4.1' unicorn==2.1.4"),
    "brainscales": ("BrainScaleS-2", f"pip install jaxsnn==0.3.0 nir {_BRIAN2}"),
    "sanafe": ("SANA-FE", "pip install sanafe==2.2.13 pyyaml"),
    "nir": ("NIR", None),
    "snntorch": ("snnTorch", "pip install snntorch nir nirtorch"),
    "norse": ("Norse", "pip install torch nir nirtorch && pip install --no-deps norse"),
    "rockpool": ("Rockpool", "pip install rockpool torch nir nirtorch"),
    "sinabs": ("Sinabs", "pip install torch nir nirtorch pbr && pip install --no-deps sinabs"),
}
_FILLERS = {
    "brian2": simulators.to_brian2,
    "nest": simulators.to_nest,
    "pynn": simulators.to_pynn,
    "lava": lava.to_lava,
    "xylo": xylo.to_xylo,
    "spynnaker": spynnaker.to_spynnaker,
    "brainscales": brainscales.to_brainscales,
    "sanafe": sanafe.to_sanafe,
}
_FOR_STREAMS = ("brian2", "lava")
TARGETS, READERS = (*_FILLERS, "nir"), ("snntorch", "norse", "rockpool", "sinabs")


@dataclass(frozen=True)
class Drafter:
    """No exporter maps. Where a target needs another chip's deployment, `remap` makes it.

    It takes a deployment, a profile's name, and the steps per window.
    """

    remap: Callable[[Deployment, str, int | None], Deployment]

    def drafted(
        self, deployment: Deployment, to: str, reader: str | None, approximate: bool, task: Task
    ) -> Draft:
        try:
            draft = self._filled(deployment, to, reader, approximate)
        except CannotHoldError as refusal:
            ways = ", or ".join(self._ways_out(deployment, to, reader, refusal.nearest))
            raise InputError(f"{refusal} {ways[:1].upper()}{ways[1:]}.") from None
        # A model that was mapped anew has not seen the calibration data.
        kept = on_samples(draft.deployment.changed(source=deployment.source), task)
        draft.files |= {
            **{name: (SCRIPTS / name).read_bytes() for name in draft.scripts},
            "head.py": Path(head.__file__).read_bytes(),
            "spike_times.py": Path(spike_times.__file__).read_bytes(),
            "parameters.npz": npz_bytes(draft.parameters() | draft.extra_parameters | kept),
        }
        if "trains.py" in draft.scripts:
            draft.files["leaky.py"] = Path(leaky.__file__).read_bytes()
        for module in Path(portable.__file__).parent.glob("*.py"):
            draft.files[f"portable/{module.name}"] = module.read_bytes()
        return draft

    def _filled(
        self, deployment: Deployment, to: str, reader: str | None, approximate: bool
    ) -> Draft:
        draft = draft_of(deployment, SIMULATORS[reader or to][0], approximate)
        if deployment.profile.clockless and to != "nir":
            raise CannotHoldError(
                f"{draft.target} has a clock, so it cannot take events one at a time, as "
                f"{deployment.profile.name} does."
            )
        if deployment.program.stream_period and to not in _FOR_STREAMS:
            raise CannotHoldError(
                f"A stream clears its neurons by an integer rule's floor, rest or periodic reset, "
                f"which the export to {draft.target} cannot hold."
            )
        if to == "nir":
            from spikeport.exporters.nir.graph import to_nir

            to_nir(draft, reader)
            return draft
        try:
            _FILLERS[to](draft)
        except CannotHoldError as refusal:
            if not (approximate and refusal.profile):
                raise
            steps = deployment.program.neuron.counted(deployment.program.steps)
            draft = self._filled(self.remap(deployment, refusal.profile, steps), to, reader, False)
            draft.changed = True
            draft.differences.append(f"{str(refusal)[:-1]}, so it gets {refusal.nearest}.")
        return draft

    def _ways_out(
        self, deployment: Deployment, to: str, reader: str | None, nearest: str
    ) -> Iterator[str]:
        """Each is tried before it is offered. Brian2 holds every deployment with a clock."""
        if deployment.profile.clockless:
            sinabs = self._accepts(deployment, "nir", "sinabs")
            yield "use --to nir --reader sinabs" if sinabs else "use --to nir"
            yield "map the model to a clocked chip"
            return
        yield "export to " + " or ".join(t for t in _FILLERS if self._accepts(deployment, t))
        if reader and self._accepts(deployment, to):
            yield "leave out --reader"
        stock = {"lava": lava_neuron.STOCK, "xylo": xylo.STOCK, "spynnaker": spynnaker.STOCK}
        profile = (stock | {"brainscales": brainscales.STOCK, "sanafe": sanafe.STOCK}).get(
            to, "lif"
        )
        tried = partial(self._accepts, deployment, to, reader, profile=profile)
        streamed = deployment.program.stream_period and to not in _FOR_STREAMS
        same = to == "sanafe" and deployment.profile.name == profile and not streamed
        if not same and draft_of(deployment, to, False).helps_to_map(to, reader, tried):
            yield f"map the model with --profile {profile}{' and no --stream' if streamed else ''}"
        if nearest and self._accepts(deployment, to, reader, approximate=True):
            yield f"pass --approximate for {nearest}"

    def _accepts(
        self,
        deployment: Deployment,
        to: str,
        reader: str | None = None,
        *,
        approximate: bool = False,
        profile: str | None = None,
    ) -> bool:
        try:
            tried = self.remap(deployment, profile, None) if profile else deployment
            self._filled(tried, to, reader, approximate)
        except ValueError:  # every refusal is one, the mapper's too
            return False
        return True


def summary(draft: Draft, to: str, reader: str | None, profile: str, folder: Path) -> Export:
    return Export(
        target=to,
        reader=reader,
        profile=profile,
        exact=not draft.differences,
        reason=" ".join(draft.differences) or draft.held,
        differences=tuple(draft.differences),
        files=tuple(sorted([*draft.files, MANIFEST, _read_me_name(folder)])),
        install=SIMULATORS[reader or to][1],
        version=version("spikeport"),
    )


def descriptions(draft: Draft, export: Export) -> dict[str, str]:
    """The files that change once it is verified."""
    name = next(name for name in READ_MES if name in export.files)
    return {name: read_me(draft, export), MANIFEST: export.to_json()}


def _read_me_name(folder: Path) -> str:
    """Even --force leaves the user's own read-me alone."""
    path = folder / READ_MES[0]
    return READ_MES[path.is_file() and MARK.encode() not in path.read_bytes()]


def check_folder(folder: Path, force: bool) -> None:
    check_writable(folder, folder=True)
    names = {path.name for path in folder.glob("*") if path.name != WORK}
    names -= {path.name for path in (folder / WORK / "new").glob("*")}  # of a killed export
    if names and not force:
        raise InputError(
            f"{folder} is not empty. Choose another folder, or pass --force to replace the "
            "export's own files in it."
        )


def publish(files: Mapping[str, bytes | str], folder: Path, inputs: InputFiles) -> None:
    """In place of any earlier export. The user's own files in the folder stay."""
    inputs.check_outputs(*(folder / name for name in files))
    earlier = (name for name in _listed_in(folder) if folder / name not in inputs)
    replace_files(folder, files, [name for name in earlier if name not in READ_MES])


def _listed_in(folder: Path) -> list[str]:
    """The files of the export that is there now."""
    try:
        names = Export.model_validate_json((folder / MANIFEST).read_bytes()).files
        inside = (
            name for name in names if (folder / name).resolve().is_relative_to(folder.resolve())
        )
        return [name for name in inside if (folder / name).is_file()]
    except (OSError, ValueError):
        return []
