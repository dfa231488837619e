"""Results as plain text."""

import textwrap
from collections.abc import Iterable, Sequence

from hardware_profiles import Profile
from spikeport.results.tables import Table, aligned

WIDTH = 100
_MOST_ROWS = 24


class Printed:
    """A result that has a short form and a full one."""

    def text(self, verbose: bool = False) -> str:
        """The verdict and the main figures or, if `verbose`, all that `--verbose` prints."""
        raise NotImplementedError

    @property
    def has_more(self) -> bool:
        return self.text() != self.text(verbose=True)

    def __str__(self) -> str:
        rest = "Print this result's .text(verbose=True) for the rest." if self.has_more else ""
        return blocks(self.text(), rest)


def blocks(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def profile(chip: Profile) -> str:
    facts = [(chip.name, chip.description), ("Evidence", chip.evidence or "not stated")]
    facts += [("Checked against", chip.checked_against), *(("Caveat", c) for c in chip.caveats)]
    head = lines(facts)
    figures = []
    for key, figure in chip.figures.items():
        origin = ", ".join(filter(None, [figure.basis, figure.source]))
        note = f": {figure.note}" if figure.note else ""
        figures.append((key, f"{figure.value}  [{origin}{note}]"))
    figures += [
        (f"other_energies.{name}", str(other)) for name, other in chip.other_energies.items()
    ]
    gaps = "An unlisted energy or time is unknown; an unlisted limit is not checked."
    return blocks(head, lines(figures), lines(chip.sources.items()), gaps)


def lines(pairs: Iterable[tuple[str, str]]) -> str:
    """Labels in one column, wrapped text in the next."""
    pairs = list(pairs)
    indent = max((len(label) for label, _ in pairs), default=0) + 2
    wrapper = textwrap.TextWrapper(
        max(WIDTH - indent, 40), break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(
        label.ljust(indent) + ("\n" + " " * indent).join(wrapper.wrap(text))
        for label, text in pairs
    )


def paragraph(text: str) -> str:
    """A figure stays on the line of its per cent sign, and a flag or a name in one piece."""
    return textwrap.fill(text.replace(" %", "\0%"), WIDTH, break_on_hyphens=False).replace(
        "\0", " "
    )


def table(content: Table) -> str:
    parts = [content.title, grid([content.titles, *content.shown]), paragraph(content.note)]
    return "\n".join(filter(None, parts))


def grid(rows: Sequence[Sequence[str]]) -> str:
    shown, hidden = aligned(rows[: _MOST_ROWS + 1], "plain"), len(rows[_MOST_ROWS + 1 :])
    return shown + (f"\n… and {hidden} more; --json has them all" if hidden else "")
