"""A declared option as an argument or a flag of the command line."""

from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

import typer

from spikeport.commands.declaring import MAIN_TOPIC, Flag, Option


def as_parameter(option: Option) -> Parameter:
    """The parameter from which Typer makes it."""
    if option.flag.argument:
        how = typer.Argument(help=option.meaning)
    else:
        panel = None if option.topic == MAIN_TOPIC else option.topic  # Typer lists these first
        how = typer.Option(*option.spellings, help=option.meaning, rich_help_panel=panel)
    annotation = Annotated[_parsed_as(option), how]  # type: ignore[valid-type]
    kind = Parameter.KEYWORD_ONLY
    return Parameter(option.name, kind, default=option.default, annotation=annotation)


def switch(name: str, meaning: str) -> Option:
    return Option(name, bool, False, meaning, MAIN_TOPIC, Flag())


def _parsed_as(option: Option) -> Any:
    """Whatever is not plainly a switch or a number is text, which the function reads itself."""
    if option.flag.repeated:
        return list[str] | None
    if option.type in (bool, int, float, int | None, float | None):
        return option.type
    return Path | None if option.flag.written else str | None
