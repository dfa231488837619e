"""What bounds the speed, and what to try."""

from spikeport.results.records.bottleneck import Bottleneck
from spikeport.results.wording import Line, listed

_PARTS = {
    "reset": "the reset",
    "host messages": "the host's messages",
    "busiest core": "the busiest core",
    "barrier": "the barrier that ends each step",
    "fixed step": "the steps",
}
_COSTS_OF_CORES = {"reset": "lengthen the reset", "host messages": "add messages from the host"}


def bottleneck_lines(found: Bottleneck | None) -> list[Line]:
    if found is None:
        return []
    return [("Bottleneck", " ".join(filter(None, [_cause(found), _advice(found)])))]


def _cause(found: Bottleneck) -> str:
    if found.cause == "fixed step":
        return "The profile fixes the time of a step, so only their number bounds the speed."
    total_s, names = sum(found.seconds.values()), dict(_PARTS)
    if found.core_work:
        names["busiest core"] += f" (mostly {found.core_work})"
    shares = [
        f"{100 * seconds / total_s:.0f} %{' goes' if part == found.cause else ''} to {names[part]}"
        for part, seconds in sorted(found.seconds.items(), key=lambda each: -each[1])
    ]
    verb = "bound" if found.cause == "host messages" else "bounds"
    text = f"{_PARTS[found.cause].capitalize()} {verb} the speed."
    return f"{text} Of a sample's time, {listed(shares)}."


def _advice(found: Bottleneck) -> str:
    remedies = {
        "stream": "--stream",
        "more cores": f"--cores {found.more_cores}",
        "fewer cores": "fewer --cores, if the network fits on fewer",
        "fewer steps": "fewer --steps, which can cost accuracy",
    }
    text = ", or ".join(remedies[remedy] for remedy in found.advice)
    sentences = [f"To go faster, try {text}."] if text else []
    costs = [words for part, words in _COSTS_OF_CORES.items() if part in found.seconds]
    if found.core_work and costs and not found.more_cores:
        sentences.append(f"More cores shorten the steps, but {listed(costs)}.")
    return " ".join(sentences)
