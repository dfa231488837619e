"""The README's examples, and the command that measures its figures again."""

import hashlib
import re
from pathlib import Path

import pooch
import pytest

import spikeport
from benchmarks import headline, public_files
from tests.manual.test_examples import blocks_of, run_page

README = headline.ROOT / "README.md"
TEXT = README.read_text(encoding="utf-8")
FIGURES = [figure for _, figures in headline.STUDIES.values() for figure in figures]


def test_the_examples_run_and_print_the_verdict_that_is_shown(run, monkeypatch):
    Path("notebooks").symlink_to(headline.ROOT / "notebooks")
    printed = []

    def noted(*arguments):
        printed.append(run(*arguments))
        return printed[-1]

    run_page(README, noted, monkeypatch)
    (shown,) = (block.code for block in blocks_of(TEXT) if block.language == "text")
    words = shown.split()[:-1]  # the last is "..."
    assert printed[0].out.split()[: len(words)] == words


def test_the_readme_stays_short():
    assert len(TEXT.split()) <= 700


def test_every_figure_is_measured_again():
    measured = {figure.found_in(TEXT).start(1) for figure in FIGURES}
    number, unit = r"\d[\d.]*", r"(%|[nµm]?J|times|points)"
    stated = re.finditer(rf"{number}(?=(\s+to\s+{number})?\s+{unit})", TEXT)
    assert {found.start() for found in stated} == measured


@pytest.mark.parametrize(
    ("tolerance", "measured", "holds"),
    [
        ({"points": 0.5}, 89.6, True),
        ({"points": 0.5}, 89.4, False),
        ({"points": 0.5}, 90.6, False),
        ({"factor": 2}, 46, True),
        ({"factor": 2}, 44, False),
        ({"factor": 2}, 181, False),
        ({"factor": 2}, float("nan"), False),
    ],
)
def test_a_figure_outside_its_tolerance_fails_the_run(tolerance, measured, holds, run, monkeypatch):
    Path("README.md").write_text("It keeps\n90.0 % of them.")
    figure = headline.Figure("Kept", "keeps {} %", **tolerance)
    monkeypatch.setattr(headline, "ROOT", Path())
    monkeypatch.setitem(headline.STUDIES, "tried", (lambda folder: [measured], [figure]))
    if holds:
        headline.reproduce(["tried"], Path("kept"))
    else:
        with pytest.raises(SystemExit, match="differs"):
            headline.reproduce(["tried"], Path("kept"))


def test_a_public_file_is_taken_only_with_its_hash(tmp_path, monkeypatch):
    def serve(url, draft, owner):
        Path(draft).write_bytes(b"weights")

    monkeypatch.setenv("SPIKEPORT_DATA", str(tmp_path))
    monkeypatch.setattr(pooch.core, "choose_downloader", lambda *_, **__: serve)
    url, right = "mock://weights/net.pth", hashlib.sha256(b"weights").hexdigest()
    with pytest.raises(spikeport.InputError, match=f"Get it from {url}"):
        public_files.fetched(url, "0" * 64)
    assert not (tmp_path / "net.pth").exists()
    assert public_files.fetched(url, right).read_bytes() == b"weights"
