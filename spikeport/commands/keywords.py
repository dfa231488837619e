"""The options that several commands share. A command's own are declared beside it."""

from concurrent.futures import Executor
from typing import Annotated, Any, TypedDict

from hardware_profiles import Profile
from hardware_profiles.host_profiles import DEFAULT_HOST
from spikeport.access import PathLike
from spikeport.commands.declaring import Flag
from spikeport.portable.columns import Columns
from spikeport.readers.author_style import Bounds
from spikeport.readers.labelling import Classes
from spikeport.readers.models import Choices

_ARGUMENT = Flag(argument=True)
OUTPUT = Flag(spellings=("--output", "-o"), written=True)

# These are parameters, since some function takes them by position or has its own default.
AnyModel = Annotated[
    Any, _ARGUMENT, "An .onnx, .safetensors, .npz or .nir file, or a torch state dict."
]
ModelOrDeployment = Annotated[AnyModel, "A model, or a deployment saved by map."]
AnyDeployment = Annotated[Any, _ARGUMENT, "A deployment saved by map or tune."]
AnyData = Annotated[
    Any,
    _ARGUMENT,
    "An .npz, .npy or .csv file, a folder of IDX files, or one of the names yin-yang, shapes, "
    "mnist and fashion-mnist.",
]
AnyProfile = Annotated[
    PathLike | Profile | None,
    "The chip: a built-in profile or a TOML file (default: lif, or ideal for spike trains).",
]
CalibrationData = Annotated[
    Any, "The data to calibrate on; else the training split, else a held-out fifth."
]
Chips = Annotated[int, "How many random instances of an analog chip to simulate."]
Output = Annotated[PathLike | None, OUTPUT, "The deployment file to write."]
ReportFolder = Annotated[
    PathLike | None, Flag(written=True), "A folder for the report, its tables and its figures."
]


class SeedKeywords(TypedDict, total=False):
    seed: Annotated[int, Flag(default=0)]
    """Seeds all that is random, such as chip instances and the choice of calibration samples."""


class TargetKeywords(TypedDict, total=False):
    """Data"""

    target: Columns
    """The target columns of a CSV file, by name or number."""


class TaskKeywords(TargetKeywords, total=False):
    """Data"""

    task: str | None
    """classify or regress; by default the model or the targets decide."""


class LayoutKeywords(TypedDict, total=False):
    """Data"""

    layout: str | None
    """channels-first or channels-last: where images have their channels, if that is unclear."""


class DataKeywords(TaskKeywords, LayoutKeywords, total=False):
    """Data"""

    limit: int | None
    """Take only the first N samples."""


class LabelKeywords(TypedDict, total=False):
    """Outputs and labels"""

    output_name: str | None
    """The output, or other tensor, of an .onnx file to map."""
    classes: Classes
    """The classes' names, with commas, or a file with one on each line."""
    threshold: float | None
    """A binary or multi-label classifier says yes above this output (after a sigmoid: 0.5)."""


class GraphKeywords(TypedDict, total=False):
    """Spike-train networks"""

    framework: str | None
    """Where a NIR graph was trained: nir, snntorch, norse, spikingjelly, sinabs, spyx or
    rockpool."""
    dt: float | None
    """The seconds per step with which it was trained."""
    reset: str | None
    """What a spike does to the potential: zero or subtract."""
    convention: Choices
    """Single choices that differ from the framework's, with commas, such as reset_delay=false.
    NODE.KEY=VALUE is a choice for one node."""
    readout: str | None
    """count, mean, max or last pools the output node's steps, and steps gives each of them."""
    bin: float | None
    """The seconds of the data's events per step, if not dt."""
    carry_over: bool
    """Keep the state from one sample to the next."""
    input: str | None
    """spikes or currents: whether whole numbers are spikes for the chip, or currents for the
    host."""


class EventKeywords(TypedDict, total=False):
    """Spike-train networks"""

    duration: float | None
    """The seconds that each sample of events lasts."""
    time_origin: str | None
    """Where a sample's steps begin: zero, first-event or tonic."""


class CheckpointKeywords(TypedDict, total=False):
    """Checkpoints from the code of Neuman, Dold and Petersen"""

    weight_bounds: Bounds
    """The least and largest weight that their code allows, as b,B."""
    max_delay: float | None
    """What their code clamps delays to."""
    last_spike: float | None
    """Signed networks: the time at which a silent neuron counts as firing. The model keeps it."""


class ReadingKeywords(LabelKeywords, GraphKeywords, EventKeywords, CheckpointKeywords):
    """What a model's file leaves out."""


class UnmappedKeywords(ReadingKeywords, total=False):
    """Spike-train networks"""

    steps: int | None
    """How many steps an input that is the same in every step is shown."""


class ResolutionKeywords(TypedDict, total=False):
    """Mapping"""

    steps: int | None
    """Steps per window: the chip's, or Brian2's in continuous time. For a spike-train network,
    how long an input that is the same in every step is shown."""
    weight_bits: int | None
    """Bits per weight, up to the chip's own."""


class MappingKeywords(ResolutionKeywords, total=False):
    """Mapping"""

    window: float | None
    """The window in model time, instead of the calibrated one."""
    tau_ratio: float | None
    """Both time constants of a chip in continuous time, in windows, instead of the profile's or the
    mapper's choice. Past the chip's range, the network does not fit."""
    plain: bool
    """Fit nothing: only round the weights or, for spike trains, copy the maker's NIR importer."""
    stream: bool
    """Let a ReLU network's levels clear themselves, so that samples overlap."""
    cores: int | None
    """Spread the neurons over exactly this many cores, instead of the fewest. That shortens the
    steps, lengthens the reset, and changes no spike."""


class AgreementKeywords(TypedDict, total=False):
    """Tolerances"""

    min_agreement: float | None
    """The least share of the model's labels that the chip must keep. compare and tune look for
    the cheapest setting that does."""


class ToleranceKeywords(AgreementKeywords, total=False):
    """Tolerances"""

    max_deviation: float | None
    """The furthest that an output spike may move, in windows."""
    max_output_error: float | None
    """The furthest that an output may be from the model's."""


class SearchKeywords(TypedDict, total=False):
    """Tolerances"""

    margin: Annotated[float, Flag(default=0.0)]
    """Make the target this much stricter on the calibration data."""


class ProofKeywords(TypedDict, total=False):
    """Proven bounds"""

    weight_tolerance: Annotated[float, Flag(default=0.0)]
    """Also cover every weight within this share of its deployed value."""
    input_radius: Annotated[float, Flag(default=0.0)]
    """Also cover inputs whose features are this far from each sample's."""


class TimeUnitKeywords(TypedDict, total=False):
    """Recordings"""

    time_unit: str | None
    """The unit of the given spike times: s, ms, us, ns, steps or windows."""


class EngineKeywords(TypedDict, total=False):
    """Simulation"""

    engine: Annotated[str, Flag(default="native")]
    """native, brian2, brian2-standalone (needs a C++ compiler) or brian2-grid."""


class WorkerKeywords(TypedDict, total=False):
    """Simulation"""

    scheduler: Annotated[str | None, Flag(recorded=False)]
    """Run on the Dask cluster at this address."""
    executor: Annotated[Executor | None, Flag(python_only=True)]
    """Run on this executor, such as a pool of processes."""


class HostKeywords(TypedDict, total=False):
    """Energy"""

    host: Annotated[PathLike, Flag(default=DEFAULT_HOST)]
    """The computer beside the chip: datapath-45nm, cached-45nm, npu, cortex-m33, gpu, cortex-m4,
    cortex-a, cpu, or a TOML file."""
    baseline: Any
    """A ReLU network, as an .onnx file, to run on the host alone and compare the energy with."""
    baseline_energy: str | float | None
    """What the host alone was measured to need per sample, such as "656 uJ", in place of our
    estimate. Python also takes a number of joules."""
    rate: float | None
    """Your samples per second. Adds whether the chip keeps up, and the energy at that rate, with
    whole chips powered between samples."""


class ScoringKeywords(
    SeedKeywords, MappingKeywords, DataKeywords, WorkerKeywords, HostKeywords, ReadingKeywords
):
    """All that a command takes which maps a model and scores it."""
