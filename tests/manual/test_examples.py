"""Runs the ```python and ```sh blocks of each guide in order, in one empty folder for each page.

A comment on the line before a block changes that:

    <!-- not run: REASON -->    The block cannot run here.
    <!-- file: NAME -->         The block, in any language, is saved under that name.

A command that is meant to fail ends in `# exit status N`.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

import pytest

from tests.support import HERE, TRAINED

DOCS = HERE.parent / "docs"
GUIDES = [page for page in sorted(DOCS.glob("*.md")) if page.stem != "results"]
FENCE = re.compile(
    r"(?:<!-- (?P<note>not run|file): (?P<about>[^\n]+?) -->\s*)?"
    r"^ *```(?P<language>\w*)\n(?P<code>.*?)^ *```$",
    re.S | re.M,
)
ONLY_SHOWN = ("text", "toml", "json", "csv")
NEEDS_A_SHELL = re.compile(r"[|&;<>$*`~]")


@dataclass
class Block:
    language: str
    code: str
    line: int
    note: str | None
    about: str | None


def blocks_of(text):
    for found in FENCE.finditer(text):
        line, code = text.count("\n", 0, found.start("code")), textwrap.dedent(found["code"])
        yield Block(found["language"], code, line, found["note"], found["about"])


def in_a_shell(script):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    shell = ["bash", "-e", "-o", "pipefail", "-c", script]
    done = subprocess.run(shell, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    return done.returncode, done.stderr


def run_commands(script, run):
    """Our own commands run in this process, which spares each of them the imports."""
    spans_lines = re.search(r"<<|^(for|while|if|cd|export) ", script, re.M)
    for line in [script] if spans_lines else script.replace("\\\n", " ").splitlines():
        if line.startswith("spikeport ") and not NEEDS_A_SHELL.search(line.split(" #")[0]):
            outcome = run(*shlex.split(line, comments=True)[1:])
            status, said = outcome.status, outcome.err
        else:
            status, said = in_a_shell(line)
        wanted = re.search(r"# exit status (\d+)$", line)
        assert status == (int(wanted[1]) if wanted else 0), f"{line}\n{said}"


def run_page(page, run, monkeypatch):
    # As in a script or a notebook, classes of the examples belong to a module that can be found.
    monkeypatch.setitem(sys.modules, "example", example := ModuleType("example"))
    for block in blocks_of(page.read_text(encoding="utf-8")):
        if block.note == "file":
            Path(block.about).write_text(block.code, encoding="utf-8")
        elif block.note or block.language in ONLY_SHOWN:
            continue
        elif block.language == "python":
            exec(compile("\n" * block.line + block.code, page, "exec"), vars(example))
        else:
            assert block.language == "sh", f"Name the language on line {block.line} of {page}."
            run_commands(block.code, run)


# `test_tutorial.py` runs the tutorial, and also checks what it writes.
@pytest.mark.parametrize("page", [p for p in GUIDES if p.stem != "tutorial"], ids=lambda p: p.stem)
def test_runs(page, run, monkeypatch):
    shutil.copy(TRAINED, "model.safetensors")
    run_page(page, run, monkeypatch)


def test_the_guides_can_be_read_in_an_hour():
    assert 0 < sum(len(page.read_text(encoding="utf-8").split()) for page in GUIDES) <= 18_000


@pytest.mark.parametrize(
    "wrong",
    [
        "```sh\nspikeport inspect missing.safetensors\n```",
        "```sh\nspikeport profiles # exit status 2\n```",
        "```sh\ntrue\nfalse | cat\n```",
        "```bash\ntrue\n```",
        "<!-- file: a.txt -->\n```text\nA\n```\n```sh\ngrep B a.txt\n```",
        "1. Then:\n\n   ```python\n   assert False\n   ```",
        "<!-- not run: a chip -->\n```sh\ntrue\n```\n\n```python\nassert False\n```",
    ],
    ids=range(7),
)
def test_a_wrong_block_is_noticed(wrong, run, monkeypatch):
    (page := Path("page.md")).write_text(wrong)
    with pytest.raises(AssertionError):
        run_page(page, run, monkeypatch)
