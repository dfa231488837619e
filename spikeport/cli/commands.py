"""The commands and their flags. Each passes its arguments on by name."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import spikeport
from spikeport.cli import flags
from spikeport.errors import InputError, VerdictError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit status: 0 fine, 1 a tolerance is broken, 2 bad input, 3 the network does not fit, "
    "4 Brian2 or an export disagrees with the native engine.",
)


def _version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"spikeport {spikeport.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, Option("--version", callback=_version, help="Show the version.")
    ] = False,
) -> None:
    """Map an affine spiking network to neuromorphic hardware, and measure what that costs."""


def _run(function: Callable[..., Any], arguments: dict[str, Any]) -> None:
    """Print the result, even one that fails its checks."""
    arguments = dict(arguments)
    as_json = arguments.pop("json")
    try:
        result = function(**arguments)
    except VerdictError as error:
        if error.report is not None:
            _show(error.report, as_json, [arguments.get("out")])
        raise
    _show(
        result,
        as_json,
        [arguments.get(name) for name in ("output", "input_spikes", "integer_decoder", "out")],
    )


def _show(result: Any, as_json: bool, written: list[Path | None]) -> None:
    typer.echo(result.to_json() if as_json else str(result))
    if any(written) and not as_json:
        typer.echo(f"\nWrote {', '.join(str(path) for path in written if path)}")


@app.command()
def demo(out: flags.Out = Path("demo-output"), seed: flags.Seed = 0) -> None:
    """Train on Yin-Yang, validate, and compare the chips. Needs no download."""
    _show(spikeport.demo(out, seed=seed), False, [out])


@app.command()
def train(
    data: flags.Data,
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.")],
    inputs: Annotated[int | None, Option(help="Input neurons.")] = None,
    hidden: Annotated[
        str | None, Option(help="Widths of the spiking layers, such as 60,60.")
    ] = None,
    epochs: Annotated[int | None, Option(help="By default, enough for the data's size.")] = None,
    batch_size: Annotated[int | None, Option(help="By default 100, or 200 for large data.")] = None,
    learning_rate: Annotated[
        float | None, Option(help="By default 0.03; 0.01 with --init alone.")
    ] = None,
    recipe: Annotated[str, Option(help="log, or the paper's clamp.")] = "log",
    delays: Annotated[str | None, Option(help="Train delays: synapse or neuron.")] = None,
    weight_bounds: Annotated[str | None, Option(help="b,B (default: 0.0001,10).")] = None,
    max_delay: Annotated[float | None, Option(help="The longest delay (default: 1).")] = None,
    window: Annotated[float | None, Option(help="Penalise spikes later than this.")] = None,
    window_weight: Annotated[float, Option(help="The strength of --window.")] = 0.1,
    event_weight: Annotated[float, Option(help="Penalise synaptic events.")] = 0.0,
    dropout: Annotated[float, Option(help="Dropout before the decoder.")] = 0.0,
    input_dropout: Annotated[float, Option(help="Dropout before the encoder.")] = 0.0,
    label_smoothing: Annotated[
        float | None, Option(help="By default 0.1 for images, else 0.")
    ] = None,
    shift: Annotated[int, Option(help="Move images by up to this many pixels.")] = 0,
    profile: Annotated[
        str | None, Option("--for", help="Train through this chip's faults.")
    ] = None,
    steps: flags.Steps = None,
    weight_bits: flags.WeightBits = None,
    init: Annotated[Path | None, Option(help="Start from this model.")] = None,
    task: flags.Task = None,
    target: flags.Target = None,
    validation_share: Annotated[
        float | None, Option(help="Hold out this share of the training samples.")
    ] = None,
    seed: flags.Seed = 0,
    device: Annotated[str, Option(help="auto, cpu, cuda, or another torch device.")] = "auto",
    restart: Annotated[bool, Option("--restart", help="Discard an unfinished run.")] = False,
    json: flags.Json = False,
) -> None:
    """Train a model. After Ctrl-C, the same command resumes."""
    _run(_train, locals())


def _train(**arguments: Any) -> Any:
    reports: list[Any] = []
    spikeport.train(**arguments, on_report=reports.append)
    return reports[0]


@app.command()
def map(
    model: flags.Model,
    calibration: Annotated[str, Option(help="DATA to calibrate on: its training split, or all.")],
    output: Annotated[Path, Option("--output", "-o", help="The deployment file to write.")],
    profile: Annotated[str, Option(help="A built-in profile or a TOML file.")] = "lif",
    input_spikes: Annotated[
        Path | None, Option(help="Write the spikes to play into the chip: .csv, .npz or .nir.")
    ] = None,
    input_data: Annotated[
        str | None, Option(help="DATA for --input-spikes (default: --calibration's test split).")
    ] = None,
    integer_decoder: Annotated[
        Path | None, Option(help="Write an .npz decoder for hosts without floating point.")
    ] = None,
    target: flags.Target = None,
    window: flags.Window = None,
    steps: flags.Steps = None,
    weight_bits: flags.WeightBits = None,
    tau_ratio: flags.TauRatio = None,
    plain: flags.Plain = False,
    weight_bounds: flags.WeightBounds = None,
    max_delay: flags.MaxDelay = None,
    seed: flags.Seed = 0,
    json: flags.Json = False,
) -> None:
    """Map a model to a chip, and save the deployment."""
    _run(_map, locals())


def _map(**arguments: Any) -> Any:
    from spikeport.commands.inspect import described

    return described(spikeport.map(**arguments))


@app.command()
def validate(
    model: flags.ModelOrDeployment,
    data: flags.Data,
    profile: flags.Profile = None,
    engine: Annotated[str, Option(help="native, brian2, or brian2-grid.")] = "native",
    cross_check: Annotated[
        int | None, Option(help="Samples that Brian2 reruns (default: 4; 0 skips it).")
    ] = None,
    expect: Annotated[
        Path | None, Option(help="An .npy file of your own code's outputs on DATA.")
    ] = None,
    min_agreement: Annotated[float | None, Option(help="Exit 1 below this fraction.")] = None,
    max_deviation: Annotated[float | None, Option(help="Exit 1 above this, in windows.")] = None,
    max_output_error: Annotated[float | None, Option(help="Exit 1 above this.")] = None,
    explain: Annotated[
        bool, Option("--explain", help="Measure each cause of the error alone.")
    ] = False,
    weight_tolerance: flags.WeightTolerance = 0.0,
    input_radius: flags.InputRadius = 0.0,
    recorded: flags.Recorded = None,
    time_unit: flags.TimeUnit = None,
    fit_decoder: flags.FitDecoder = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Save the deployment that was scored.")
    ] = None,
    save_spikes: Annotated[bool, Option("--save-spikes", help="Add spikes.npz to --out.")] = False,
    calibration: flags.Calibration = None,
    limit: flags.Limit = None,
    chips: flags.Chips = 1,
    calibrate_per_chip: Annotated[
        bool, Option("--calibrate-per-chip", help="Fit the decoder to each chip instance.")
    ] = False,
    task: flags.Task = None,
    target: flags.Target = None,
    window: flags.Window = None,
    steps: flags.Steps = None,
    weight_bits: flags.WeightBits = None,
    tau_ratio: flags.TauRatio = None,
    plain: flags.Plain = False,
    weight_bounds: flags.WeightBounds = None,
    max_delay: flags.MaxDelay = None,
    seed: flags.Seed = 0,
    scheduler: flags.Scheduler = None,
    out: flags.Out = None,
    json: flags.Json = False,
) -> None:
    """Simulate a model or a deployment, and report how far its spikes and answers move."""
    if save_spikes and out is None:
        raise InputError("--save-spikes needs a folder to write to; add --out DIR.")
    _run(spikeport.validate, locals())


@app.command()
def compare(
    model: flags.Model,
    data: flags.Data,
    profiles: Annotated[
        str | None, Option(help="Names or files, with commas (default: all).")
    ] = None,
    calibration: flags.Calibration = None,
    limit: flags.Limit = None,
    chips: flags.Chips = 5,
    task: flags.Task = None,
    target: flags.Target = None,
    window: flags.Window = None,
    steps: flags.Steps = None,
    weight_bits: flags.WeightBits = None,
    tau_ratio: flags.TauRatio = None,
    plain: flags.Plain = False,
    weight_bounds: flags.WeightBounds = None,
    max_delay: flags.MaxDelay = None,
    seed: flags.Seed = 0,
    scheduler: flags.Scheduler = None,
    out: flags.Out = None,
    json: flags.Json = False,
) -> None:
    """Fit, accuracy and energy of one model on every chip."""
    _run(spikeport.compare, locals())


@app.command()
def tune(
    model: flags.Model,
    data: flags.Data,
    profile: Annotated[str, Option(help="A built-in profile or a TOML file.")] = "lif",
    min_agreement: Annotated[float | None, Option(help="The least agreement to keep.")] = None,
    max_deviation: Annotated[float | None, Option(help="The largest, in windows.")] = None,
    max_output_error: Annotated[float | None, Option(help="The largest output error.")] = None,
    vary: Annotated[
        str | None, Option(help="steps, weight-bits or tau-ratio; several, with commas, in turn.")
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The deployment file to write.")
    ] = None,
    calibration: flags.Calibration = None,
    limit: flags.Limit = None,
    chips: flags.Chips = 5,
    task: flags.Task = None,
    target: flags.Target = None,
    window: flags.Window = None,
    steps: flags.Steps = None,
    weight_bits: flags.WeightBits = None,
    tau_ratio: flags.TauRatio = None,
    plain: flags.Plain = False,
    weight_bounds: flags.WeightBounds = None,
    max_delay: flags.MaxDelay = None,
    seed: flags.Seed = 0,
    scheduler: flags.Scheduler = None,
    out: flags.Out = None,
    json: flags.Json = False,
) -> None:
    """Find the cheapest setting that meets a target, and confirm it on held-out data."""
    _run(spikeport.tune, locals())


@app.command()
def export(
    deployment: Annotated[Path, Argument(help="A deployment saved by map or tune.")],
    to: Annotated[str, Option(help="brian2, nest, pynn, nir or lava.")],
    output: Annotated[Path, Option("--output", "-o", help="The folder to write.")],
    reader: Annotated[str | None, Option(help="For NIR: snntorch, norse or rockpool.")] = None,
    approximate: Annotated[
        bool, Option("--approximate", help="Allow the nearest thing that the target can hold.")
    ] = False,
    force: Annotated[bool, Option("--force", help="Write into a folder that has files.")] = False,
    verify: Annotated[str | None, Option(help="Run the export on this DATA, and compare.")] = None,
    python: Annotated[str | None, Option(help="The interpreter for --verify.")] = None,
    backend: Annotated[str | None, Option(help="PyNN's, for --verify: nest or brian2.")] = None,
    limit: flags.Limit = 200,
    task: flags.Task = None,
    target: flags.Target = None,
    json: flags.Json = False,
) -> None:
    """Write a folder that another simulator runs without Spikeport."""
    _run(spikeport.export, locals())


@app.command()
def inspect(
    model: flags.ModelOrDeployment,
    samples: Annotated[int | None, Option(help="Training samples, for the bounds.")] = None,
    weight_bounds: flags.WeightBounds = None,
    max_delay: flags.MaxDelay = None,
    json: flags.Json = False,
) -> None:
    """Describe a model or a deployment, with the papers' bounds."""
    _run(spikeport.inspect, locals())


@app.command()
def profiles(
    name: Annotated[str | None, Argument(help="A built-in profile or a TOML file.")] = None,
    toml: Annotated[bool, Option("--toml", help="Print it as a file to start from.")] = False,
) -> None:
    """List the profiles, or show one with the source of each figure."""
    from hardware_profiles import to_toml
    from spikeport.reports import terminal

    if name is not None:
        typer.echo((to_toml if toml else terminal.profile)(spikeport.profiles(name)))
    elif toml:
        raise InputError("--toml needs a profile's name, as in: spikeport profiles lif --toml")
    else:
        typer.echo(terminal.lines((p.name, p.description) for p in spikeport.profiles().values()))
