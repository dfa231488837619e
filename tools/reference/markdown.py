"""Docstrings as Markdown that reads the same on a repository host and in the site."""

import re
import textwrap
from collections.abc import Iterable, Sequence

_FLAG = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]*")


def blocks(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def code(value: object) -> str:
    return f"`{value}`"


def codes(values: Iterable[object]) -> str:
    return ", ".join(map(code, values))


def fenced(text: str, language: str) -> str:
    return f"```{language}\n{text}\n```"


def link(text: str, heading: str, page: str = "") -> str:
    return f"[{text}]({page}#{anchor(heading)})"


def anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def inline(text: str) -> str:
    """Outside backticks, a docstring's brackets and stars are plain text, and its flags code."""
    parts = " ".join(text.split()).split("`")
    for index in range(0, len(parts), 2):
        escaped = re.sub(r"[\[\]*|]", r"\\\g<0>", parts[index]).replace("<", "&lt;")
        parts[index] = _FLAG.sub(r"`\g<0>`", escaped)
    return "`".join(parts)


def wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(
        text, 100, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def prose(docstring: str) -> str:
    """Its indented paragraphs are examples."""
    return blocks(
        *(
            fenced(textwrap.dedent(part), "python") if part[:1] == " " else wrapped(inline(part))
            for part in docstring.strip("\n").split("\n\n")
        )
    )


def table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Empty if there are no rows. Columns without any entry are left out."""
    if not (filled := list(rows)):
        return ""
    kept = [index for index in range(len(titles)) if any(row[index] for row in filled)]
    lines = [titles, ["---"] * len(titles), *filled]
    return "\n".join(f"| {' | '.join(line[index] for index in kept)} |" for line in lines)
