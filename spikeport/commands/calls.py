"""One call of a command: its option values, the files that it reads, and its command line."""

import os
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields
from typing import Any, TypeVar

from hardware_profiles import Profile
from spikeport.access import InputFiles, PathLike
from spikeport.commands.declaring import Option, options_of

Value = TypeVar("Value")


class Call:
    def __init__(self, command: Callable[..., Any], arguments: Mapping[str, Any]) -> None:
        """`arguments` are the `locals()` of a declared function, before it changes any."""
        self.name, self.options = command.__name__, options_of(command)
        given = {**arguments, **arguments.get("keywords", {})}
        self.values = {name: given[name] for name in self.options}

    def gathered(self, kind: Callable[..., Value], **others: Any) -> Value:
        """The dataclass `kind`, from the options that are named as its fields, and `others`."""
        names = [field.name for field in fields(kind) if field.name in self.values]  # type: ignore[arg-type]
        return kind(**{name: self.values[name] for name in names} | others)

    def input_files(self) -> InputFiles:
        return InputFiles(*self.paths_read())

    def paths_read(self) -> list[PathLike]:
        """All that may be the path of an input, also within a list or between commas."""
        found: list[Any] = []
        for value in (self.values[name] for name, one in self.options.items() if one.is_read):
            found += value if isinstance(value, list | tuple) else [value]
            if isinstance(value, str):
                found += [part.strip() for part in value.split(",")]
        return [path for path in found if isinstance(path, str | os.PathLike)]

    def command_line(self, **settled: Any) -> str:
        """The command that gives the same result. `settled` values replace the given ones."""
        values = self.values | settled
        words = [word for one in self.options.values() for word in _words(one, values[one.name])]
        return shlex.join(["spikeport", self.name, *words])


def _words(option: Option, value: Any) -> Iterator[str]:
    if option.flag.written or option.flag.python_only or not option.flag.recorded:
        return
    if option.flag.argument:
        yield _word(option, value)
    elif option.type is bool:
        yield from option.spellings[:1] if value else ()
    elif value is not None and _word(option, value) != str(option.default):
        yield from (option.spellings[0], _word(option, value))


def _word(option: Option, value: Any) -> str:
    """A model or data that was given in memory appears as its name in capitals."""
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if isinstance(value, Profile):
        return value.name
    if option.type is Any:
        return option.name.upper()
    if isinstance(value, Mapping):
        value = [f"{key}={choice}" for key, choice in value.items()]
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
