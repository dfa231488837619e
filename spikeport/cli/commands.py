"""The commands. Each takes its flags from the keywords of the function of the same name."""

from collections.abc import Callable
from dataclasses import replace
from inspect import Parameter, Signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import spikeport
from spikeport.errors import InputError, VerdictError

if TYPE_CHECKING:
    from spikeport.commands.declaring import Option

SUMMARIES = {
    "demo": "Train small networks, validate them, and compare the chips. Needs no download.",
    "train": "Train a model. After Ctrl-C, the same command resumes.",
    "map": "Map a model to a chip, and save the deployment.",
    "validate": "Simulate a model or a deployment, and report how far its spikes and answers move.",
    "compare": "Compare the fit, accuracy and energy of one model on every chip.",
    "sweep": "Run every combination of models and settings, and draw the results. It resumes.",
    "tune": "Find the cheapest setting that meets a target, and confirm it on held-out data.",
    "finetune": "Win back what a chip loses, by training with that chip in the loop.",
    "predict": "Write the answer of a model, or of a deployment's chip, for each sample.",
    "export": "Write a folder that another simulator runs without Spikeport.",
    "inspect": "Describe a model or a deployment, with the theoretical bounds that apply to it.",
    "profiles": "List the profiles, or show one with the source of each figure.",
}
# A command cannot return its result, so it must be told where to write it.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "demo": {"out": Path("demo-output")},
    "train": {"output": Parameter.empty},
    "finetune": {"output": Parameter.empty},
    "predict": {"output": Parameter.empty},
}
# Flags that only choose what is printed. The other commands have --json, and all have --verbose.
_PRINTING = {"demo": {}, "profiles": {"toml": "Print it as a file to start from."}}
_JSON = {"json": "Print JSON instead of the summary."}
_VERBOSE = {"verbose": "Print every figure, and not only the verdict and the main ones."}
_EXIT_STATUS = (
    "Exit status: 0 fine, 1 a tolerance is broken, 2 bad input, 3 the network does not fit, "
    "4 the cross-check or an export disagrees with the native engine."
)


def build_app(arguments: list[str]) -> typer.Typer:
    """Only the command that `arguments` name is imported, so that --help is quick."""
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
        epilog=_EXIT_STATUS,
    )
    app.callback()(_root)
    chosen = next((word for word in arguments if not word.startswith("-")), None)
    for name, summary in SUMMARIES.items():
        app.command(name, help=summary)(_command(name) if name == chosen else lambda: None)
    return app


def _version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"spikeport {spikeport.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, help="Show the version.")
    ] = False,
) -> None:
    """Map a ReLU or spiking network to neuromorphic hardware, and measure what that costs."""


def flags_of(name: str) -> "list[Option]":
    """The arguments and flags of a command, with the defaults that they have there."""
    from spikeport.cli.flags import switch
    from spikeport.commands.declaring import options_of

    options = [o for o in options_of(getattr(spikeport, name)).values() if not o.flag.python_only]
    options += [switch(*pair) for pair in (_PRINTING.get(name, _JSON) | _VERBOSE).items()]
    defaults = _DEFAULTS.get(name, {})
    return [replace(one, default=defaults.get(one.name, one.default)) for one in options]


def _command(name: str) -> Callable[..., None]:
    from spikeport.cli.flags import as_parameter

    options = flags_of(name)
    parameters = [as_parameter(one) for one in options]

    def command(json: bool = False, verbose: bool = False, **arguments: Any) -> None:
        written = [arguments[option.name] for option in options if option.flag.written]
        try:
            result = _call(name, arguments, any(written))
        except VerdictError as error:  # a result that fails its checks is printed all the same
            if error.report is not None:
                _show(error.report, json, verbose, [arguments.get("out")])
            raise
        _show(result, json, verbose, written)
        if name == "finetune" and result.mapping.finetuning[-1].interrupted:
            raise KeyboardInterrupt

    vars(command)["__signature__"] = Signature(parameters)
    command.__annotations__ = {one.name: one.annotation for one in parameters}
    return command


def _call(name: str, arguments: dict[str, Any], writes: bool) -> Any:
    """What the command prints, which for some is not what their function returns."""
    from spikeport.commands.inspect import described

    if name == "map" and not writes:
        raise InputError("map needs a file to write to; add -o DEPLOYMENT, or --input-spikes FILE.")
    if arguments.get("save_spikes") and arguments["out"] is None:
        raise InputError("--save-spikes needs a folder to write to; add --out DIR.")
    if name == "profiles":
        return _profiles(**arguments)
    if name in ("train", "finetune"):
        reports: list[Any] = []
        getattr(spikeport, name)(**arguments, on_report=reports.append)
        return reports[0]
    result = getattr(spikeport, name)(**arguments)
    return described(result) if name == "map" else result


def _profiles(name: str | None, toml: bool) -> str:
    from hardware_profiles.loading import to_toml
    from spikeport.results import terminal

    if name is not None:
        return (to_toml if toml else terminal.profile)(spikeport.profiles(name))
    if toml:
        raise InputError("--toml needs a profile's name, as in: spikeport profiles lif --toml")
    return terminal.lines((chip.name, chip.description) for chip in spikeport.profiles().values())


def _show(result: Any, as_json: bool, verbose: bool, written: list[Path | None]) -> None:
    from spikeport.results.terminal import Printed

    if as_json:
        typer.echo(result.to_json())
        return
    two_forms = isinstance(result, Printed)
    typer.echo(result.text(verbose) if two_forms else str(result))
    closing = [f"Wrote {', '.join(str(path) for path in written if path)}"] if any(written) else []
    if two_forms and not verbose and result.has_more:
        closing.append("Add --verbose for the rest.")
    if closing:
        typer.echo("\n".join(["", *closing]))
