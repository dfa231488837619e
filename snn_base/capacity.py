"""How large a network may be: Spikeport's own limits, and the memory of this machine."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from snn_base.values import NetworkError

# ResNet-50 has 10 million neurons and 4 billion synapses, and VGG-16 has 15 million and 15 billion.
MAX_NEURONS, MAX_SYNAPSES = 50_000_000, 20_000_000_000
SMALLER = "Use smaller samples, or fewer or narrower layers"

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def check_counts(neurons: int, synapses: int) -> None:
    """A shared weight counts once for each neuron that uses it."""
    for count, noun, limit in (
        (neurons, "neurons", MAX_NEURONS),
        (synapses, "synapses", MAX_SYNAPSES),
    ):
        if count > limit:
            raise NetworkError(
                f"The network has {count:,} {noun}; the limit is {limit:,}. {SMALLER}."
            )


def check_memory(job: str, needed_bytes: float) -> None:
    """Linux ends a process that outgrows its memory without a word, and only after long work."""
    if needed_bytes > (free := free_bytes()):
        raise NetworkError(
            f"{job} needs about {needed_bytes / 2**30:.1f} GiB of memory, and only "
            f"{max(free, 0) / 2**30:.1f} GiB is free. {SMALLER}, or a machine with more memory."
        )


def free_bytes() -> int:
    """What this process can still take, also within a container, a batch job or a `ulimit`."""
    import psutil

    process = psutil.Process()
    held = process.memory_info()
    room = [psutil.virtual_memory().available, *(limit - held.rss for limit in _group_limits())]
    if hasattr(process, "rlimit") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) > 0:
        room.append(limit - held.vms)
    return min(room)


def _group_limits() -> Iterator[int]:
    """The limits of our control groups and of those above them, in both versions of cgroups."""
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controller, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controller else "memory.max"
        for folder in (own := Path(group.lstrip("/")), *own.parents):
            with suppress(OSError, ValueError):  # no such file, or "max"
                yield int((_GROUPS / controller / folder / name).read_text())
