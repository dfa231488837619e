"""Every reference model on every profile, mapped by default and with --plain."""

import time
from typing import Any

import spikeport
from benchmarks.common import FASHION, header, parser, row
from spikeport.files.data import load_data
from spikeport.reports.wording import energy, number, percent

SETTINGS: list[tuple[str, dict[str, Any]]] = [("lif", {"weight_bits": 4})]
SETTINGS += [(name, {}) for name in spikeport.profiles() if name != "ideal"]


def study(model: Any, data: Any) -> None:
    header(
        "Profile",
        "Agreement",
        "plain",
        "Accuracy",
        "RMS output error",
        "plain",
        "Cores",
        "Energy",
        "Mapping",
    )
    for profile, options in SETTINGS:
        name = f"`{profile}{' --weight-bits 4' if options else ''}`"
        start = time.perf_counter()
        try:
            deployment = spikeport.map(model, profile, data, **options)
        except spikeport.DoesNotFitError:
            row([name, "does not fit", *[""] * 7])
            continue
        seconds = time.perf_counter() - start
        baseline = spikeport.map(model, profile, data, plain=True, **options)
        own, plain = (
            spikeport.validate(d, data, chips=5, cross_check=0) for d in (deployment, baseline)
        )
        shares = map(percent, (own.agreement, plain.agreement, own.accuracy.deployed))
        errors = map(number, (own.output_error.rms, plain.output_error.rms))
        cores = own.placement.cores if own.placement else ""
        row([name, *shares, *errors, cores, energy(own.energy), f"{seconds:.0f} s"])


def main() -> None:
    given = parser(__doc__).parse_args()
    for path in sorted(given.models.glob("*.npz")):
        print(f"\n{path.name}\n")
        study(
            spikeport.load(path), load_data(given.fashion if path.name == FASHION else "yin-yang")
        )


if __name__ == "__main__":
    main()
