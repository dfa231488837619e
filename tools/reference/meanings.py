"""What the code says that a name means. A name that it says nothing of stops the reference."""

import ast
import inspect
import textwrap
from functools import cached_property
from typing import Any

from spikeport.commands.declaring import meanings_of

_FOREIGN = ("builtins", "abc", "typing", "pydantic", "torch")


def required(meaning: str | None, name: str) -> str:
    if not meaning:
        raise LookupError(f"{name} has no meaning. Give it a docstring, or a string under it.")
    return meaning


def own_docstring(thing: Any) -> str:
    """As it was written, without what a decorator or a base class would fill in."""
    node: Any = ast.parse(textwrap.dedent(inspect.getsource(thing))).body[0]
    return ast.get_docstring(node) or ""


def member_meaning(owner: type, name: str) -> str:
    """Of a field, a property or a method: the first that its class or a base class gives."""
    ours = (base for base in owner.__mro__ if base.__module__.split(".")[0] not in _FOREIGN)
    found = (_said_by(base, name) for base in ours)
    return required(next(filter(None, found), None), f"{owner.__name__}.{name}")


def _said_by(base: type, name: str) -> str | None:
    member = vars(base).get(name)
    if inspect.isroutine(member) or isinstance(member, property | cached_property):
        return inspect.cleandoc(member.__doc__ or "")
    return meanings_of(base).get(name)
