"""How an option is declared once, for Python, the command line and the report.

An option is a field of a `TypedDict`, which a function takes as `**keywords: Unpack[...]`. The
string under the field is its meaning, and the class's docstring is its topic. An option that can
be given by position is a parameter, whose meaning is a string in `Annotated`.

To add a flag, add such a field to a group in `keywords.py`, or to one beside its command. Without a
`Flag`, its default is None, or off for a switch. Give `Flag(written=True)` to a file that is
written; any other option whose type admits a path is protected as an input. Read it from
`keywords`, or add it to a dataclass that `call.gathered` fills, such as `Reading` or `Options`.
`sweep` can then vary any field of `MappingKeywords` and `Options`. If a `Calibration` reads the
option when it is made, add it to `_CALIBRATED_WITH` in `sweep.py`.
"""

import ast
import inspect
import os
import sys
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cache, wraps
from inspect import Parameter, Signature
from itertools import pairwise
from types import ModuleType
from typing import Annotated, Any, TypeVar, Unpack, cast, get_args, get_origin, is_typeddict

from mapper.options import flag

Function = TypeVar("Function", bound=Callable[..., Any])
MAIN_TOPIC = "Main options"


@dataclass(frozen=True)
class Flag:
    """What a type does not say of an option. It goes into `Annotated`."""

    default: Any = None  # of a field; a switch is off
    spellings: tuple[str, ...] = ()  # on the command line, if not the keyword's own
    argument: bool = False  # the command line takes it by position
    repeated: bool = False  # the command line takes it any number of times
    written: bool = False  # it names a file or folder to write
    recorded: bool = True  # it can change the result, so the report's command holds it
    python_only: bool = False


@dataclass(frozen=True)
class Option:
    name: str
    type: Any
    default: Any  # `Parameter.empty` if it is required
    meaning: str
    topic: str
    flag: Flag
    by_position: bool = False

    @property
    def spellings(self) -> tuple[str, ...]:
        return self.flag.spellings or (flag(self.name),)

    @property
    def is_read(self) -> bool:
        """Whether it may name a file that is read, which no output may then replace."""
        return not self.flag.written and _admits_path(self.type)


def _admits_path(kind: Any) -> bool:
    return kind is Any or get_origin(kind) is os.PathLike or any(map(_admits_path, get_args(kind)))


def options_of(source: Any) -> dict[str, Option]:
    """The options of a declared function or of a group, by keyword, with each topic together."""
    return {o.name: o for o in _fields(source)} if is_typeddict(source) else dict(source.options)


def declared(function: Function) -> Function:
    """Fill in the defaults of `function`'s keywords, and list them in its signature and help."""
    own = inspect.signature(function)
    found = [option for parameter in own.parameters.values() for option in _behind(parameter)]
    topics = list(dict.fromkeys(option.topic for option in found))
    options = {one.name: one for one in sorted(found, key=lambda one: topics.index(one.topic))}
    defaults = {name: one.default for name, one in options.items() if name not in own.parameters}

    @wraps(function)
    def called(*arguments: Any, **keywords: Any) -> Any:
        if unknown := [name for name in keywords if name not in options]:
            raise TypeError(_misspelt(function.__name__, unknown[0], list(options)))
        return function(*arguments, **defaults | keywords)

    shown = Signature(list(map(_parameter, found)), return_annotation=own.return_annotation)
    vars(called).update(options=options, __signature__=shown)
    called.__doc__ = "\n".join([inspect.getdoc(function) or "", *_help_lines(options)])
    return cast(Function, called)


def _behind(parameter: Parameter) -> Iterator[Option]:
    if get_origin(parameter.annotation) is Unpack:
        yield from _fields(get_args(parameter.annotation)[0])
        return
    kind, traits, meaning = _unpacked(parameter.annotation)
    by_position = parameter.kind is not Parameter.KEYWORD_ONLY
    yield Option(parameter.name, kind, parameter.default, meaning, MAIN_TOPIC, traits, by_position)


def meanings_of(owner: type | ModuleType) -> dict[str, str]:
    """The string under each name that a class or a module assigns to, or else empty text.

    Editors show that string, but Python drops it, so it comes from the source.
    """
    found = {}
    for field, below in pairwise([*_node(owner).body, None]):
        if isinstance(field, ast.AnnAssign | ast.Assign):
            name = field.target if isinstance(field, ast.AnnAssign) else field.targets[0]
            said = getattr(below.value, "value", "") if isinstance(below, ast.Expr) else ""
            found[ast.unparse(name)] = " ".join(said.split())
    return found


def _fields(group: Any) -> Iterator[Option]:
    node = _node(group)
    for name, meaning in meanings_of(group).items():
        if not meaning:
            raise TypeError(f"{group.__name__}.{name} needs its meaning, as a string under it.")
        kind, traits, _ = _unpacked(group.__annotations__[name])
        default = bool(traits.default) if kind is bool else traits.default
        yield Option(name, kind, default, meaning, ast.get_docstring(node) or MAIN_TOPIC, traits)
    for base in node.bases:
        if is_typeddict(parent := vars(sys.modules[group.__module__])[ast.unparse(base)]):
            yield from _fields(parent)


@cache
def _node(owner: type | ModuleType) -> Any:
    if isinstance(owner, ModuleType):
        return ast.parse(inspect.getsource(owner))
    body = _node(sys.modules[owner.__module__]).body
    return next(one for one in body if isinstance(one, ast.ClassDef) and one.name == owner.__name__)


def _unpacked(annotation: Any) -> tuple[Any, Flag, str]:
    """The type, the last `Flag` and the last string, so that a command can reword an alias."""
    kind, *notes = get_args(annotation) if get_origin(annotation) is Annotated else [annotation]
    last = {type(note): note for note in notes}
    return kind, last.get(Flag, Flag()), last.get(str, "")


def _parameter(option: Option) -> Parameter:
    kind = Parameter.POSITIONAL_OR_KEYWORD if option.by_position else Parameter.KEYWORD_ONLY
    return Parameter(option.name, kind, default=option.default, annotation=option.type)


def _help_lines(options: dict[str, Option]) -> Iterator[str]:
    topic = None
    for option in options.values():
        if option.topic != topic:
            yield f"\n{(topic := option.topic)}:"
        plain = any(option.default is usual for usual in (None, False, Parameter.empty))
        text = f"{option.name}: {option.meaning}"
        text += "" if plain else f" The default is {option.default!r}."
        yield textwrap.fill(text, 96, initial_indent=" " * 4, subsequent_indent=" " * 8)


def _misspelt(function: str, keyword: str, known: list[str]) -> str:
    nearest = get_close_matches(keyword, known, n=1)
    advice = f"Did you mean {nearest[0]!r}?" if nearest else f"See help(spikeport.{function})."
    return f"{function}() got an unexpected keyword argument {keyword!r}. {advice}"
