"""The chosen placement against filling cores in order, on Loihi 1 at 16 steps.

Both are timed by the same formula, on 200 samples of the test split. "In order, 14 bits" gives
every synapse the 6 bits of a delay, as earlier releases did.
"""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import spikeport
from benchmarks.common import header, parser, row
from hardware_profiles.loading import load_profile, overridden
from mapper import Options, Runner, calibration_for
from mapper.placement.cores import place
from mapper.placement.load_counter import LoadCounter
from spikeport.data.loading import load_data

SAMPLES = 200


def measured(title: str, model: Path, data: Any, counts: tuple[int, ...], steps: int = 16) -> None:
    network, options = spikeport.load(model), Options(steps=steps)
    found = load_data(data, network=network)
    calibration = calibration_for(network)(network, found.train, options, None)
    draft = calibration.draft(load_profile("loihi1"), options)
    recording = Runner(draft).run(found.test.rows(slice(SAMPLES)))

    def show(method: str, cores: Any, seconds: str = "") -> None:
        counter = LoadCounter(replace(draft.program, cores=cores))
        times = counter.count(counter.run_of(recording))
        spent = (times.host_seconds / times.samples, counter.period_seconds(recording))
        step_us, spent_ms = 1e6 * times.seconds / times.steps, (f"{1e3 * s:.2f}" for s in spent)
        row([title, method, counter.n_cores, f"{step_us:.1f}", *spent_ms, seconds])

    wide = overridden(draft.profile, {"cores.synapse_bits": 14}, "the benchmark")
    show("In order, 14 bits", place(replace(draft.program, profile=wide)))
    show("In order", draft.cores)
    for count in (None, *counts):
        source = replace(draft.known_source, options=replace(options, cores=count))
        start = time.process_time()
        cores = calibration.placed(draft.changed(source=source)).cores
        show(
            f"`--cores {count}`" if count else "Default",
            cores,
            f"{time.process_time() - start:.2f}",
        )


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--ordinary", type=Path, help="the folder with the ONNX files")
    arguments.add_argument("--keywords", type=Path, help="the keyword spotter's inputs, as DATA")
    arguments.add_argument("--cifar10", type=Path, help="an .npz file of images, for ResNet-20")
    given = arguments.parse_args()
    times = ("Step (µs)", "Host's messages (ms)", "Period (ms)", "CPU time to place (s)")
    header("Network", "Placement", "Cores", *times)
    measured("LeNet", given.ordinary / "mnist-lenet.onnx", given.mnist, (8, 32))
    if given.keywords:
        measured("Keyword spotter", given.ordinary / "mlperf-kws.onnx", given.keywords, (93,))
    if given.cifar10:
        measured("ResNet-20", given.ordinary / "cifar10-resnet20.onnx", given.cifar10, ())


if __name__ == "__main__":
    main()
