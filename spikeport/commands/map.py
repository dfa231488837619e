"""`spikeport map`."""

from typing import Any

from hardware_profiles import Profile, load_profile
from mapper import Deployment, Options
from spikeport.errors import warn
from spikeport.files.access import PathLike, check_writable
from spikeport.files.author_style import Bounds, Clamps
from spikeport.files.data import Columns
from spikeport.files.models import as_network, check_deployment_path, save
from spikeport.validation.calibration import Calibration, calibration_samples, checked_profile
from spikeport.validation.cautions import mapping_cautions

DEFAULT_PROFILE = "lif"


def map(
    model: Any,
    profile: PathLike | Profile = DEFAULT_PROFILE,
    calibration: Any = None,
    *,
    output: PathLike | None = None,
    target: Columns = None,
    window: float | None = None,
    steps: int | None = None,
    weight_bits: int | None = None,
    tau_ratio: float | None = None,
    plain: bool = False,
    weight_bounds: Bounds = None,
    max_delay: float | None = None,
    seed: int = 0,
) -> Deployment:
    """Map a model to a profile, calibrating on the training split of `calibration`, or all of it.

    The deployment is also saved if `output` is given.
    """
    options = Options(
        window=window,
        steps=steps,
        weight_bits=weight_bits,
        tau_ratio=tau_ratio,
        plain=plain,
        seed=seed,
    )
    if output is not None:
        check_deployment_path(output)
        check_writable(output, inputs=(model, calibration))
    network, chip = as_network(model, Clamps(weight_bounds, max_delay)), load_profile(profile)
    checked_profile(network, chip, options)
    samples = calibration_samples(calibration, network, target)
    deployment = Calibration(network, samples, options).deploy(chip, options)
    warn(mapping_cautions(deployment))
    if output is not None:
        save(deployment, output)
    return deployment
