"""Every argument and flag, once, under the name of its keyword. Defaults are the functions'."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

_SCORING, _MAPPING, _PROOF, _RECORDING = "Scoring", "Mapping", "Proven bounds", "Recordings"
_AUTHORS = "Checkpoints from the code of Neuman, Dold and Petersen"
_TRAINS = "Spike-train networks (NIR files)"
_LABELS = "Outputs and labels"
_DATA = (
    "An .npz, .npy or .csv file, a folder of IDX files, or one of the names yin-yang, shapes, "
    "mnist and fashion-mnist."
)
_PROFILE = "A built-in profile or a TOML file"


def _argument(kind: Any, text: str) -> Any:
    return Annotated[kind, Argument(help=text)]


def _flag(kind: Any, text: str, panel: str | None = None, *names: str) -> Any:
    return Annotated[kind | None, Option(*names, help=text, rich_help_panel=panel)]


def _switch(name: str, text: str, panel: str | None = None) -> Any:
    return Annotated[bool, Option(name, help=text, rich_help_panel=panel)]


def _output(text: str) -> Any:
    return _flag(Path, text, None, "--output", "-o")


FLAGS = {
    "model": _argument(Path, "An .onnx, .safetensors, .npz or .nir file, or a torch state dict."),
    "deployment": _argument(Path, "A deployment saved by map or tune."),
    "data": _argument(str, _DATA),
    "name": _argument(str | None, f"{_PROFILE}."),
    "profile": _flag(str, f"{_PROFILE} (default: lif, or ideal for spike trains)."),
    "profiles": _flag(str, "Names or files, with commas (default: all)."),
    "output": _output("The deployment file to write."),
    "out": _flag(Path, "A folder for the report, its tables and its figures."),
    "json": _switch("--json", "Print JSON instead of the summary."),
    "toml": _switch("--toml", "Print it as a file to start from."),
    "seed": _flag(int, "Seeds everything that is random."),
    "target": _flag(str, "Target columns of a CSV file, by name or number."),
    "task": _flag(str, "classify or regress; by default the model or the targets decide."),
    "output_name": _flag(str, "The output, or other tensor, of an .onnx file to map.", _LABELS),
    "classes": _flag(str, "The classes' names, with commas, or a file with one a line.", _LABELS),
    "threshold": _flag(float, "An output above this says yes (after a sigmoid: 0.5).", _LABELS),
    "layout": _flag(str, "channels-first or channels-last: where DATA's images have theirs."),
    "scheduler": _flag(str, "Run on the Dask cluster at this address."),
    "samples": _flag(int, "The size of the training set, which some bounds need."),
    # Scoring
    "calibration": _flag(
        str, "DATA to calibrate on; else the training split, else a held-out fifth.", _SCORING
    ),
    "limit": _flag(int, "Score the first N samples.", _SCORING),
    "chips": _flag(int, "How many random instances of an analog chip to simulate.", _SCORING),
    "engine": _flag(
        str, "native, brian2, brian2-standalone (needs a C++ compiler) or brian2-grid."
    ),
    "cross_check": _flag(
        int, "Samples that Brian2, or for speck a plain reference, reruns (default: 4; 0 skips it)."
    ),
    "calibrate_per_chip": _switch("--calibrate-per-chip", "Fit the decoder to each chip instance."),
    "expect": _flag(Path, "An .npy file of your own code's outputs on DATA."),
    "min_agreement": _flag(float, "The least share of labels to keep; exit 1 below it."),
    "max_deviation": _flag(float, "The largest deviation, in windows; exit 1 above it."),
    "max_output_error": _flag(float, "The largest output error; exit 1 above it."),
    "explain": _switch("--explain", "Measure each cause of the error alone."),
    "save_spikes": _switch("--save-spikes", "Add spikes.npz to --out."),
    "margin": _flag(float, "Make the target this much stricter on the calibration data."),
    "host": _flag(
        str,
        "datapath-45nm, cached-45nm, npu, cortex-m33, gpu, cortex-m4, cortex-a, cpu, "
        "or a TOML file.",
        _SCORING,
    ),
    "baseline_energy": _flag(
        str, 'What the host alone was measured to need per sample, as "656 uJ".', _SCORING
    ),
    "rate": _flag(
        float, "Your samples per second; whole chips stay powered between them.", _SCORING
    ),
    "baseline": _flag(
        Path, "A ReLU network, as an .onnx file, to run on the host alone.", _SCORING
    ),
    "vary": _flag(str, "steps, weight-bits or tau-ratio; several, with commas, in turn."),
    "weight_tolerance": _flag(float, "Also cover this relative weight error.", _PROOF),
    "input_radius": _flag(float, "Also cover inputs this far from each sample.", _PROOF),
    "recorded": _flag(Path, "Score these spikes: .csv, .npz or NIR event data.", _RECORDING),
    "time_unit": _flag(str, "s, ms, us, ns, steps or windows.", _RECORDING),
    "fit_decoder": _flag(float, "Fit the decoder to this share; score the rest.", _RECORDING),
    # Mapping
    "window": _flag(float, "The window in model time, instead of the calibrated one.", _MAPPING),
    "steps": _flag(int, "Steps per window: the chip's, or Brian2's in continuous time.", _MAPPING),
    "weight_bits": _flag(int, "Bits per weight.", _MAPPING),
    "tau_ratio": _flag(float, "Both time constants, in windows.", _MAPPING),
    "plain": _switch(
        "--plain",
        "Fit nothing: only round the weights, or copy the maker's NIR importer.",
        _MAPPING,
    ),
    "stream": _switch(
        "--stream",
        "Let a ReLU network's levels clear themselves, so that samples overlap.",
        _MAPPING,
    ),
    "weight_bounds": _flag(
        str, "The least and largest weight that their code allows, as b,B.", _AUTHORS
    ),
    "max_delay": _flag(float, "What their code clamps delays to.", _AUTHORS),
    "last_spike": _flag(
        float, "Signed networks: the time at which a silent neuron counts as firing.", _AUTHORS
    ),
    "framework": _flag(
        str,
        "Where it was trained: nir, snntorch, norse, spikingjelly, sinabs, spyx or rockpool.",
        _TRAINS,
    ),
    "dt": _flag(float, "The seconds per step with which it was trained.", _TRAINS),
    "reset": _flag(str, "What a spike does to the potential: zero or subtract.", _TRAINS),
    "convention": _flag(
        str, "Single choices that differ from the framework's, such as reset_delay=false.", _TRAINS
    ),
    "readout": _flag(
        str, "count, mean, max or last: what the output node gives over the steps.", _TRAINS
    ),
    "bin": _flag(float, "The seconds of DATA's events per step, if not --dt.", _TRAINS),
    "carry_over": _switch("--carry-over", "Keep the state from one sample to the next.", _TRAINS),
    "duration": _flag(float, "The seconds that each sample of events lasts.", _TRAINS),
    "time_origin": _flag(str, "Where a sample's steps begin: zero, first-event or tonic.", _TRAINS),
    "input": _flag(
        str, "Whether whole numbers are spikes for the chip, or currents for the host.", _TRAINS
    ),
    "input_spikes": _flag(Path, "Write the spikes to play into the chip: .csv, .npz or .nir."),
    "input_data": _flag(
        str, "DATA for --input-spikes or --recorded (default: the test split of --calibration)."
    ),
    "chip_weights": _switch(
        "--chip-weights",
        "MODEL holds the chip's own whole weights, and DATA its input spike times.",
    ),
    "integer_decoder": _flag(Path, "Write an .npz decoder for hosts without floating point."),
    # Training
    "encoder": _flag(
        str,
        "dense (the default) trains a full matrix. direct turns each feature into spike times, and "
        "spares the host. none takes DATA as spike times.",
    ),
    "inputs": _flag(int, "Input neurons. A direct encoder has two per feature, or one."),
    "hidden": _flag(str, "Widths of the spiking layers, such as 60,60."),
    "epochs": _flag(int, "Passes over the data; the default depends on its size."),
    "batch_size": _flag(int, "By default 100, or 200 for large data."),
    "learning_rate": _flag(float, "By default 0.03; 0.01 with --init alone."),
    "recipe": _flag(str, "log learns the logarithm of each weight, and clamp the weight itself."),
    "delays": _flag(str, "Train delays: synapse or neuron."),
    "window_weight": _flag(float, "The strength of the penalty that --window adds."),
    "event_weight": _flag(float, "The strength of a penalty on synaptic events."),
    "dropout": _flag(float, "Dropout before the decoder."),
    "input_dropout": _flag(float, "Dropout before the encoder."),
    "label_smoothing": _flag(float, "By default 0.1 for images, else 0."),
    "shift": _flag(int, "Move images by up to this many pixels."),
    "init": _flag(Path, "Start from this model."),
    "validation_share": _flag(float, "Hold out this share of the training samples."),
    "device": _flag(str, "auto, cpu, cuda, or another torch device."),
    "restart": _switch("--restart", "Discard an unfinished run."),
    # Exporting
    "to": _flag(str, "spynnaker, lava, xylo, nir, brian2, nest or pynn."),
    "reader": _flag(str, "For NIR: snntorch, norse, rockpool, or sinabs for speck."),
    "approximate": _switch("--approximate", "Allow the nearest thing that the target can hold."),
    "force": _switch("--force", "Write into a folder that has files."),
    "verify": _flag(str, "Run the export on this DATA, and compare."),
    "python": _flag(str, "The interpreter for --verify."),
    "backend": _flag(str, "PyNN's, for --verify: nest or brian2."),
}

_MODEL_OR_DEPLOYMENT = _argument(Path, "A model, or a deployment saved by map.")
# Where a command gives a keyword another meaning.
MEANINGS = {
    "train": {
        "output": _output("The model file to write."),
        "profile": _flag(str, "Train through this chip's faults.", None, "--for"),
        "window": _flag(float, "Penalise spikes that come this long after a sample's first input."),
        "weight_bounds": _flag(str, "The least and largest weight, as b,B (default: 0.0001,10)."),
        "max_delay": _flag(float, "The longest delay (default: 1)."),
    },
    "map": {
        "model": _MODEL_OR_DEPLOYMENT,
        "calibration": _flag(str, "DATA to calibrate on: its training split, or all."),
        "recorded": _flag(
            Path, "Spikes that the deployment MODEL gave: map it again for that chip.", _RECORDING
        ),
    },
    "validate": {
        "model": _MODEL_OR_DEPLOYMENT,
        "output": _output("Save the deployment that was scored."),
    },
    "compare": {
        "min_agreement": _flag(float, "First tune each chip to keep this share of labels.")
    },
    "predict": {"model": _MODEL_OR_DEPLOYMENT, "output": _output("The CSV file to write.")},
    "export": {"output": _output("The folder to write.")},
    "inspect": {"model": _MODEL_OR_DEPLOYMENT},
}
