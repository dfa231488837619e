"""The reference is as the code would make it now, and leaves nothing out."""

import re

import numpy as np
import pytest
import typer

import spikeport
from spikeport.cli.commands import SUMMARIES, build_app
from spikeport.results.records.base import Record
from tests.support import HERE, TRAINED
from tools.reference import FOLDER, keys, pages


def page(name):
    return (FOLDER / name).read_text(encoding="utf-8")


def first_cells(text):
    cells = re.findall(r"^\| (.*?) \|", text, re.M)
    return set(re.findall(r"[-\w/]+", " ".join(cells)))


def test_no_page_is_stale_and_no_name_lacks_a_meaning():
    made = pages()
    assert {path.name for path in FOLDER.iterdir()} == made.keys()
    stale = [name for name, text in made.items() if page(name) != text]
    assert not stale, "Run `make docs`, and commit docs/reference."


class Inner(Record):
    silent: int
    said: int
    """It has a meaning."""


class Outer(Record):
    inner: tuple[Inner, ...] | None
    """So has this."""


def test_a_key_without_a_meaning_is_named(monkeypatch):
    monkeypatch.setattr(keys, "RESULTS", {Outer: "validate"})
    with pytest.raises(LookupError, match=r"Inner\.silent has no meaning"):
        keys.results()


@pytest.mark.parametrize("name", SUMMARIES)
def test_a_commands_section_has_every_flag_that_it_parses(name):
    command = typer.main.get_command(build_app([name])).commands[name]
    parsed = {flag for one in command.params for flag in one.opts if flag.startswith("-")}
    section = page("commands.md").split(f"## `{name}`")[1].split("\n## ")[0]
    assert parsed <= set(re.findall(r"[-\w]+", section)) & first_cells(page("commands.md"))


def test_every_public_name_is_there():
    named = re.findall(r"^(?:#+|\|) `(?:spikeport\.)?(\w+)`", page("python.md"), re.M)
    assert set(dir(spikeport)) <= set(named)


def test_every_saved_array_is_there():
    options = {"profile": "brainscales2", "chips": 2, "cross_check": 0, "plain": True}
    x = np.random.default_rng(0).random((20, 4))
    report = spikeport.validate(TRAINED, x, calibration=x, save_spikes=True, **options)
    assert set(report.spikes) <= first_cells(page("report.md").split("## `spikes.npz`")[1])


def test_every_variable_of_the_environment_is_there():
    source = "".join(path.read_text("utf-8") for path in HERE.parent.glob("[shm]*/**/*.py"))
    read = set(re.findall(r'environ\.get\("(\w+)"', source))
    assert {"SPIKEPORT_DATA"} <= read <= first_cells(page("commands.md"))
