"""The commands that users wait for most, on this tree and on another checkout in turn."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from tqdm import tqdm

from benchmarks.common import FASHION, header, row
from benchmarks.processes import Cost, cost_of, shown

ROOT = Path(__file__).resolve().parents[1]
NAMES = ("loihi1", "brainscales2", "limit", "tune", "keywords")
_ORIGINS = """
import importlib.util, sys
for name in sys.argv[1:]: print(getattr(importlib.util.find_spec(name), "origin", None))
"""


class Side:
    """A checkout that runs in a folder of its own, which also holds all that it compiles."""

    def __init__(self, checkout: Path, folder: Path) -> None:
        self.checkout, self.folder = checkout, folder
        folder.mkdir()
        self.empty_caches()
        self._check_imports()

    def empty_caches(self) -> None:
        """Python's bytecode stays, as it would after an install."""
        caches = tempfile.mkdtemp(dir=self.folder)
        self.environment = os.environ | {
            "PYTHONPATH": str(self.checkout),
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": str(self.folder / "bytecode"),
            "NUMBA_CACHE_DIR": f"{caches}/numba",
            "CYTHON_CACHE_DIR": f"{caches}/cython",
        }

    def cost(self, arguments: tuple[Any, ...]) -> Cost:
        return cost_of("-m", "spikeport", *arguments, cwd=self.folder, env=self.environment)

    def _check_imports(self) -> None:
        """An installed Spikeport would silently stand in for a package that the checkout lacks."""
        packages = {
            "spikeport",
            *(path.parent.name for path in self.checkout.glob("*/__init__.py")),
        }
        command = [sys.executable, "-c", _ORIGINS, *packages]
        found = subprocess.check_output(command, cwd=self.folder, env=self.environment, text=True)
        for origin in found.splitlines():
            if Path(origin).parent.parent != self.checkout:
                sys.exit(f"{self.checkout} is no checkout of Spikeport: Python finds {origin}.")


def commands(given: Any) -> dict[str, tuple[str, tuple[Any, ...]]]:
    """The title and the arguments of each command whose files were given."""
    found = {}
    if given.models:
        data = Path(given.fashion).resolve() if Path(given.fashion).exists() else given.fashion
        on = (given.models.resolve() / FASHION, data, "--profile")
        found = {
            "loihi1": ("`validate` on `loihi1`", ("validate", *on, "loihi1")),
            "brainscales2": ("`validate` on `brainscales2`", ("validate", *on, "brainscales2")),
            "limit": ("`--limit 100` on `loihi1`", ("validate", *on, "loihi1", "--limit", 100)),
            "tune": (
                "`tune` to 98 % on `loihi1`",
                ("tune", *on, "loihi1", "--min-agreement", 0.98),
            ),
        }
    if given.ordinary:
        files = (given.ordinary.resolve() / f"mlperf-kws.{kind}" for kind in ("onnx", "npz"))
        arguments = ("validate", *files, "--profile", "loihi1")
        found["keywords"] = ("`validate` the keyword spotter", arguments)
    return {name: one for name, one in found.items() if name in (given.only or NAMES)}


def compare_checkouts(given: Any) -> None:
    """Each side's best run counts. A command's first run compiles, unless an earlier one did."""
    chosen = commands(given)
    if not chosen:
        sys.exit("--against needs --models or --ordinary for these rows.")
    with tempfile.TemporaryDirectory() as folder:
        sides = [
            Side(ROOT, Path(folder, "this")),
            Side(given.against.resolve(), Path(folder, "other")),
        ]
        header("Command", "Seconds", "The other's", "Ratio", "Ratio of CPU time", "Ratio of memory")
        for name, (title, arguments) in chosen.items():
            first_too = name == "keywords"
            titles = [f"{title}, the first time", f"{title}, again"] if first_too else [title]
            costs: dict[tuple[str, Side], list[Cost]] = {}
            for side in tqdm(sides * given.repeats, name, leave=False):
                if first_too:
                    side.empty_caches()
                for each in titles:
                    costs.setdefault((each, side), []).append(side.cost(arguments))
            for each in titles:
                ours, theirs = (min(costs[each, side]) for side in sides)
                ratios = [f"{a / b:.2f}" for a, b in zip(ours, theirs, strict=True)]
                row([each, shown(ours.wall_s), shown(theirs.wall_s), *ratios])
