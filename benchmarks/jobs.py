"""What `benchmarks.commands` times. Each job writes only into the folder `out`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import spikeport
from benchmarks.workloads import SIZES, Workload, deployment_file, workload
from spikeport.commands.declaring import options_of

CHIP, UPDATES, VERIFIED = "loihi1", 200, 100


class Job(NamedTuple):
    command: str
    kind: str  # of network
    keywords: dict[str, Any]
    passes: Callable[[Any], int] | None = None  # of a sample through the network, from the result

    def words(self) -> list[str]:
        """The same call on the command line."""
        options, words = options_of(getattr(spikeport, self.command)), [self.command]
        for name, value in self.keywords.items():
            flag = [] if options[name].flag.argument else [options[name].spellings[0]]
            for each in value if isinstance(value, list) else [value]:
                words += [*flag, str(each)]
        return words


def _on(load: Workload, **keywords: Any) -> dict[str, Any]:
    return {"model": load.model, "data": load.data, **keywords}


def demo(size: str) -> list[Job]:
    return [Job("demo", "", {"out": "out"})] if size == "large" else []


def train(size: str) -> list[Job]:
    (inputs, *hidden), epochs = SIZES[size].layers, 5
    keywords = {"data": workload("affine", size).data, "output": "out/model.safetensors"}
    keywords |= {"inputs": inputs, "hidden": ",".join(map(str, hidden)), "epochs": epochs}
    return [Job("train", "affine", keywords, lambda _: epochs * SIZES[size].samples)]


def map_(size: str) -> list[Job]:
    """A mapping takes as many samples as it needs, so its work counts a nominal 1,000."""
    jobs = []
    for kind in ("affine", "convolutional"):
        load = workload(kind, size)
        keywords = {"model": load.model, "profile": CHIP, "calibration": load.data}
        jobs.append(Job("map", kind, keywords | {"output": "out/d.safetensors"}, lambda _: 1000))
    return jobs


def validate(size: str) -> list[Job]:
    cases = [("affine", {}), ("affine", {"out": "out"}), ("ReLU", {}), ("convolutional", {})]
    return [
        Job("validate", kind, _on(workload(kind, size), profile=CHIP, **more), lambda r: r.samples)
        for kind, more in cases
    ]


def compare(size: str) -> list[Job]:
    def passes(result: Any) -> int:
        return sum(row.report.samples * row.report.instances for row in result.rows if row.report)

    return [Job("compare", "affine", _on(workload("affine", size), limit=1000), passes)]


def sweep(size: str) -> list[Job]:
    load = workload("affine", size)
    keywords = {"models": [load.model], "data": load.data, "profile": CHIP, "out": "out"}
    keywords["vary"] = ["steps=16,64", "weight_bits=4,8"]
    return [Job("sweep", "affine", keywords, lambda r: len(r.rows) * SIZES[size].samples)]


def tune(size: str) -> list[Job]:
    keywords = _on(workload("affine", size), profile=CHIP, min_agreement=0.95)
    return [Job("tune", "affine", keywords, lambda r: len(r.trials) * r.judged_samples)]


def finetune(size: str) -> list[Job]:
    """A tenth or so of the default updates, at few enough bits to leave something to win back."""
    more = {"profile": CHIP, "weight_bits": 4, "updates": UPDATES, "output": "out/d.safetensors"}
    return [
        Job("finetune", kind, _on(workload(kind, size), **more), lambda _, n=batch: UPDATES * n)
        for kind, batch in (("affine", 128), ("recurrent", 32))
    ]


def predict(size: str) -> list[Job]:
    load = workload("affine", size)
    keywords = _on(load, model=deployment_file(load, CHIP), output="out/answers.csv")
    return [Job("predict", "affine", keywords, lambda _: SIZES[size].samples)]


def export(size: str) -> list[Job]:
    load = workload("affine", size)
    keywords = {"deployment": deployment_file(load, CHIP), "to": "brian2", "output": "out"}
    verified = keywords | {"verify": load.data, "limit": VERIFIED}
    return [
        Job("export", "affine", keywords),
        Job("export", "affine", verified, lambda _: VERIFIED),
    ]


def inspect(size: str) -> list[Job]:
    return [Job("inspect", "affine", {"model": workload("affine", size).model})]


def profiles(size: str) -> list[Job]:
    return [Job("profiles", "", {"name": CHIP} if size == "small" else {})]


_MAKERS = (demo, train, map_, validate, compare, sweep, tune)
_MAKERS += (finetune, predict, export, inspect, profiles)
JOBS = {maker.__name__.rstrip("_"): maker for maker in _MAKERS}
