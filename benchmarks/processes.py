"""Time and peak memory of a process of its own. Needs Linux."""

import subprocess
import sys
from typing import Any, NamedTuple

from benchmarks.common import row

# A child's peak starts at its parent's, so a small process launches it and reports.
_LAUNCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
sys.exit(status)
"""


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mib: float  # counts the pages of mapped files that were read


def cost_of(*arguments: Any, **options: Any) -> Cost:
    """Of `python ARGUMENTS`, which must not fail. The `options` are those of `subprocess.run`."""
    command = [sys.executable, *map(str, arguments)]
    launcher = [sys.executable, "-S", "-c", _LAUNCH]
    done = subprocess.run([*launcher, *command], capture_output=True, text=True, **options)
    if done.returncode == 1 and "tune" in command and "Traceback" not in done.stderr:
        print(done.stderr, file=sys.stderr)  # it missed its target, after all of its work
    elif done.returncode:
        sys.exit(f"{' '.join(command)} ended with status {done.returncode}:\n{done.stderr}")
    return Cost(*map(float, done.stdout.split()))


def shown(seconds: float) -> str:
    return f"{seconds:.{2 if seconds < 1 else 1 if seconds < 20 else 0}f}"


def measure(title: str, *arguments: Any, runs: int = 2, module: bool = True) -> None:
    """Print a row for the last of `runs`, so that loops are compiled."""
    for _ in range(runs):
        cost = cost_of(*(["-m", "spikeport"] if module else []), *arguments)
    row([title, shown(cost.wall_s), f"{cost.peak_mib:,.0f}"])
