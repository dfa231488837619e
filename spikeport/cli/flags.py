"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_SCORING, _MAPPING = "Scoring", "Mapping"
_DATA = "An .npz, .npy or .csv file, a folder of IDX files, or yin-yang, mnist or fashion-mnist."

Model = Annotated[Path, Argument(help="A .safetensors or .npz file, or a torch state dict.")]
ModelOrDeployment = Annotated[Path, Argument(help="A model, or a deployment saved by map.")]
Data = Annotated[str, Argument(help=_DATA)]
Profile = Annotated[str | None, Option(help="A built-in profile or a TOML file (default: lif).")]
Json = Annotated[bool, Option("--json", help="Print JSON instead of the summary.")]
Out = Annotated[Path | None, Option(help="A folder for the report, its tables and its figures.")]
Seed = Annotated[int, Option(help="Seeds everything that is random.")]
Target = Annotated[str | None, Option(help="Target columns of a CSV file, by name or number.")]
Task = Annotated[str | None, Option(help="classify or regress; by default the targets decide.")]

Calibration = Annotated[
    str | None,
    Option(
        help="DATA to calibrate on; else the training split, else a held-out fifth.",
        rich_help_panel=_SCORING,
    ),
]
Limit = Annotated[int | None, Option(help="Score the first N samples.", rich_help_panel=_SCORING)]
Chips = Annotated[int, Option(help="Instances of an analog chip.", rich_help_panel=_SCORING)]

Window = Annotated[
    float | None,
    Option(
        help="The window in model time, instead of the calibrated one.", rich_help_panel=_MAPPING
    ),
]
Steps = Annotated[
    int | None,
    Option(
        help="Steps a window: the chip's, or Brian2's in continuous time.", rich_help_panel=_MAPPING
    ),
]
WeightBits = Annotated[int | None, Option(help="Bits a weight.", rich_help_panel=_MAPPING)]
TauRatio = Annotated[
    float | None, Option(help="Both time constants, in windows.", rich_help_panel=_MAPPING)
]
Plain = Annotated[
    bool,
    Option(
        "--plain", help="The baseline: nearest rounding, and no fits.", rich_help_panel=_MAPPING
    ),
]

_AUTHORS = "Checkpoints in the style of the paper's authors"
WeightBounds = Annotated[
    str | None, Option(help="b,B: what their code clamps weights to.", rich_help_panel=_AUTHORS)
]
MaxDelay = Annotated[
    float | None, Option(help="What their code clamps delays to.", rich_help_panel=_AUTHORS)
]

_PROOF, _RECORDING = "Proven bounds", "Recordings"
WeightTolerance = Annotated[
    float, Option(help="Also cover this relative weight error.", rich_help_panel=_PROOF)
]
InputRadius = Annotated[
    float, Option(help="Also cover inputs this far from each sample.", rich_help_panel=_PROOF)
]
Recorded = Annotated[
    Path | None,
    Option(help="Score these spikes: .csv, .npz or NIR event data.", rich_help_panel=_RECORDING),
]
TimeUnit = Annotated[
    str | None, Option(help="s, ms, us, ns, steps or windows.", rich_help_panel=_RECORDING)
]
FitDecoder = Annotated[
    float | None,
    Option(help="Fit the decoder to this share; score the rest.", rich_help_panel=_RECORDING),
]
Scheduler = Annotated[str | None, Option(help="Run on the Dask cluster at this address.")]
