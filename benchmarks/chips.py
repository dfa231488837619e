"""Every reference model on every profile, mapped by default and by two baselines."""

import time
from typing import Any

import spikeport
from benchmarks.common import FASHION, header, parser, row
from mapper import Options
from mapper.affine.calibration import AffineCalibration
from mapper.affine.mapping import AffineMapper
from mapper.affine.window import room_for_mismatch
from spikeport.data.loading import load_data
from spikeport.results.wording import energy, number, percent

SETTINGS: list[tuple[str, dict[str, Any]]] = [("lif", {"weight_bits": 4})]
SETTINGS += [(name, {}) for name in spikeport.profiles() if name != "ideal"]
TITLES = (
    *("Profile", "Agreement", "Decoder fit only", "Plain", "Accuracy", "RMS output error"),
    *("Decoder fit only", "Plain", "Cores", "Energy", "Mapping"),
)


def decoder_fit_only(model: Any, profile: str, data: Any, options: Options) -> Any:
    """Nearest rounding, given its best: the baseline for calibrated rounding itself."""
    calibration = AffineCalibration(model, data.train, options, None)
    chip = options.applied_to(spikeport.profiles(profile))
    window = room_for_mismatch(chip) * calibration.windows[0]
    return calibration.deploy_with(AffineMapper(model, chip, options), window, True)


def study(model: Any, data: Any) -> None:
    header(*TITLES)
    warnings = []
    for profile, options in SETTINGS:
        name = f"`{profile}{' --weight-bits 4' if options else ''}`"
        start = time.perf_counter()
        try:
            deployments = [spikeport.map(model, profile, data, **options)]
        except spikeport.DoesNotFitError:
            row([name, "does not fit", *[""] * (len(TITLES) - 2)])
            continue
        seconds = time.perf_counter() - start
        deployments.append(decoder_fit_only(model, profile, data, Options(**options)))
        deployments.append(spikeport.map(model, profile, data, plain=True, **options))
        chips = 5 if deployments[0].profile.noise.random else 1
        reports = [spikeport.validate(d, data, chips=chips, cross_check=0) for d in deployments]
        default = reports[0]
        shares = map(percent, (*(each.agreement for each in reports), default.accuracy.deployed))
        errors = (number(each.output_error.rms) for each in reports)
        cores = default.placement.cores if default.placement else ""
        row([name, *shares, *errors, cores, energy(default.energy), f"{seconds:.0f} s"])
        warnings += [f"{name}: {warning}" for warning in default.warnings]
    print("", *warnings, sep="\n")


def main() -> None:
    given = parser(__doc__).parse_args()
    for path in sorted(given.models.glob("*.npz")):
        print(f"\n{path.name}\n")
        study(
            spikeport.load(path), load_data(given.fashion if path.name == FASHION else "yin-yang")
        )


if __name__ == "__main__":
    main()
