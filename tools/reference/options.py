"""The flags of the commands, and the keywords of their functions."""

from collections import Counter
from collections.abc import Iterable
from functools import cache
from inspect import Parameter

import spikeport
from spikeport.cli.commands import SUMMARIES, flags_of
from spikeport.commands.declaring import MAIN_TOPIC, Option, options_of
from tools.reference.markdown import blocks, code, codes, fenced, inline, link, table, wrapped
from tools.reference.meanings import required

_Key = tuple[str, str, str, str]
_PLACEHOLDERS = {int: "N", int | None: "N", float: "X", float | None: "X"}


def overview() -> str:
    rows = ((link(code(name), name), inline(summary)) for name, summary in SUMMARIES.items())
    return table(("Command", "What it does"), rows)


def commands() -> str:
    return blocks(*map(_command, SUMMARIES))


def _command(name: str) -> str:
    flags = flags_of(name)
    usage = [_usage(one) for one in flags if one.flag.argument or one.default is Parameter.empty]
    return blocks(
        f"## {code(name)}",
        fenced(" ".join(["spikeport", name, *usage, "[FLAGS]"]), "text"),
        wrapped(f"{inline(SUMMARIES[name])} In Python it is {_function_link(name)}."),
        described(flags, in_python=False),
    )


def _function_link(name: str) -> str:
    return link(code(f"spikeport.{name}"), name, "python.md")


def _usage(option: Option) -> str:
    value = option.name.upper()
    if not option.flag.argument:
        return f"{option.spellings[-1]} {value}"
    value += "..." if option.flag.repeated else ""
    return value if option.default is Parameter.empty else f"[{value}]"


def described(options: Iterable[Option], *, in_python: bool) -> str:
    """A table of a function's own options, and links to those that it shares with others."""
    given = list(options)
    own = [one for one in given if _key(one) not in _shared()]
    topics = _by_topic(one for one in given if _key(one) in _shared())
    items = (
        wrapped(f"- {link(topic, topic)}: {codes(_name(o, in_python) for o in group)}", "  ")
        for topic, group in topics.items()
    )
    lead = f"It also takes these shared {'keywords' if in_python else 'flags'}:" if topics else ""
    return blocks(_table(own, in_python), lead, "\n".join(items))


def shared(*, in_python: bool) -> str:
    options = (one for one in _shared().values() if in_python or not one.flag.python_only)
    sections = _by_topic(options).items()
    return blocks(*(blocks(f"### {topic}", _table(group, in_python)) for topic, group in sections))


@cache
def _shared() -> dict[_Key, Option]:
    """Those that several commands take with the same meaning and default."""
    taken = [one for name in SUMMARIES for one in options_of(getattr(spikeport, name)).values()]
    counts = Counter(map(_key, taken))
    return {_key(one): one for one in taken if counts[_key(one)] > 1 and one.topic != MAIN_TOPIC}


def _key(option: Option) -> _Key:
    return option.name, option.topic, option.meaning, repr(option.default)


def _by_topic(options: Iterable[Option]) -> dict[str, list[Option]]:
    found: dict[str, list[Option]] = {}
    for option in options:
        found.setdefault(option.topic, []).append(option)
    return found


def _name(option: Option, in_python: bool) -> str:
    if in_python:
        return option.name
    return option.name.upper() if option.flag.argument else ", ".join(option.spellings)


def _table(options: Iterable[Option], in_python: bool) -> str:
    rows = (
        (code(one.name if in_python else _typed(one)), _meaning(one, in_python)) for one in options
    )
    return table(("Keyword" if in_python else "Flag", "Meaning"), rows)


def _typed(option: Option) -> str:
    """As it is typed, with a placeholder for its value."""
    name = _name(option, in_python=False)
    if option.flag.argument or option.type is bool:
        return name
    other = "PATH" if option.flag.written else "TEXT"
    return f"{name} {_PLACEHOLDERS.get(option.type, other)}"


def _meaning(option: Option, in_python: bool) -> str:
    meaning, default = inline(required(option.meaning, option.name)), option.default
    if any(default is usual for usual in (None, False, Parameter.empty)):
        return meaning
    return f"{meaning} The default is {code(repr(default) if in_python else default)}."
