"""Time every command and its Python function, on small and large inputs that are made here.

With --against, time the commands that users wait for most against another checkout. Needs Linux.

There each side has caches of its own, which are emptied for the keyword spotter's first run. The
best of --repeats runs counts, and a ratio below 1 means that this tree takes less.
No default of Spikeport was chosen on the inputs that are made here.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any

from brian2.codegen.runtime.cython_rt.extension_manager import get_cython_cache_dir
from numba.core.event import install_recorder
from tqdm import tqdm

import spikeport
from benchmarks.against import NAMES, ROOT, compare_checkouts
from benchmarks.common import header, parser, row
from benchmarks.jobs import JOBS, Job
from benchmarks.processes import cost_of, shown
from benchmarks.workloads import SIZES, workload

_LEGEND = """
Times are in seconds. The command is a process of its own; the function runs in one that is warm.
Work is synapses × the model's steps × samples, in millions, and the rate is that per CPU second
of the function. Only the samples that are trained on or scored count, and not those of a mapping.
"""


def afresh(work: Callable[[], Any]) -> Any:
    """Or `train` and `sweep` would resume."""
    shutil.rmtree("out", ignore_errors=True)
    Path("out").mkdir()
    return work()


def cpu_seconds() -> float:
    return sum(os.times()[:4])  # with that of the processes that it started


def function_cost(job: Job, warm_up: bool) -> tuple[Any, float, float]:
    """The result, and wall and CPU seconds. A call that had to compile is made again."""
    modules = Path(get_cython_cache_dir())
    before, start_s, start_cpu_s = set(modules.glob("*.so")), time.perf_counter(), cpu_seconds()
    with install_recorder("numba:compile") as compiling:
        result = afresh(lambda: getattr(spikeport, job.command)(**job.keywords))
    cost = result, time.perf_counter() - start_s, cpu_seconds() - start_cpu_s
    compiled = compiling.buffer or set(modules.glob("*.so")) - before
    return function_cost(job, False) if warm_up and compiled else cost


def job_cells(job: Job, size: str) -> list[str]:
    result, wall_s, cpu_s = function_cost(job, True)
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    command = afresh(lambda: cost_of("-m", "spikeport", *job.words(), env=environment))
    work = ["", ""]
    if job.passes:
        load = workload(job.kind, size)
        millions = load.synapses * load.steps * job.passes(result) / 1e6
        work = [f"{millions:,.1f}", f"{millions / max(cpu_s, 0.01):,.1f}"]
    flags = [f"--{name}" for name in ("out", "verify") if name in job.keywords]
    title = f"`{' '.join([job.command, *flags])}`"
    times = map(shown, (command.wall_s, command.cpu_s, wall_s, cpu_s))
    return [title, f"{size} {job.kind}".strip(), *times, f"{command.peak_mib:,.0f}", *work]


def time_commands(names: list[str], sizes: list[str]) -> None:
    print(_LEGEND)
    times = ("Command", "Its CPU", "Function", "Its CPU")
    header("Job", "Input", *times, "Command's peak (MiB)", "Work", "Rate")
    pairs = [(name, size) for name in names for size in sizes]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name, size in (bar := tqdm(pairs, leave=False)):
            bar.set_description(f"{name}, {size}")
            for job in JOBS[name](size):
                cells = job_cells(job, size)
                with tqdm.external_write_mode():
                    row(cells)


def main() -> None:
    arguments = parser(__doc__)
    add = arguments.add_argument
    add("--only", nargs="+", help=f"commands, or with --against some of: {', '.join(NAMES)}")
    add("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    add("--against", type=Path, metavar="CHECKOUT", help="needs --models, --ordinary or both")
    add("--ordinary", type=Path, help="the folder with mlperf-kws.onnx and mlperf-kws.npz")
    add("--repeats", type=int, default=3, help="runs of each side with --against (default: 3)")
    given = arguments.parse_args()
    known = NAMES if given.against else JOBS
    if unknown := set(given.only or ()) - set(known):
        arguments.error(f"--only takes {', '.join(known)}, and not {', '.join(sorted(unknown))}.")
    if not given.against:
        time_commands(given.only or list(JOBS), given.sizes)
    elif given.repeats < 2:
        arguments.error("--repeats must be at least 2, since a command's first run compiles.")
    else:
        compare_checkouts(given)


if __name__ == "__main__":
    main()
