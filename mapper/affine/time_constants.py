"""Choose the time constants, on a chip that waits for its currents to decay after each sample."""

from contextlib import suppress
from dataclasses import replace

from hardware_profiles import Profile, neuron_of
from mapper.affine.mapping import AffineMapper, core_count, crowded
from mapper.errors import DoesNotFitError
from mapper.fitting.decoder import WORTHWHILE, Mapping
from mapper.pipeline import MIN_FIT_SAMPLES
from snn_base.values import Floats

_LEAST_AGREEMENT = 0.99
_LEAST_SAMPLES = 2000  # a fifth is held out, and fewer would not show that a point is lost


def cheapest(mapper: AffineMapper, window: float, samples: Floats, classifies: bool) -> Mapping:
    """The shortest that keep the model's labels, or are as accurate as the profile's own."""
    options, shorter = mapper.options, neuron_of(mapper.profile).shorter_time_constants()
    fixed = options.tau_ratio or options.plain or len(samples) < MIN_FIT_SAMPLES or not shorter
    if fixed or not (cores := _cores_at_ease(mapper, window, samples)):
        return mapper.calibrated(window, samples)

    def attempt(profile: Profile) -> Mapping | None:
        with suppress(DoesNotFitError):  # more leak needs more synapses
            found = replace(mapper, profile=profile).calibrated(window, samples)
            return found if core_count(found.deployment) <= cores else None
        return None

    def keeps_labels(found: Mapping) -> bool:
        countable = classifies and len(samples) >= _LEAST_SAMPLES
        return countable and mapper.agreement(found.deployment, samples) >= _LEAST_AGREEMENT

    shortest = attempt(shorter[0])
    if shortest and keeps_labels(shortest):
        return _noted(shortest)
    own = mapper.calibrated(window, samples)
    if shortest and WORTHWHILE * shortest.error <= own.error:
        return _noted(shortest)
    # If even the longest lose labels, those in between are not worth the time.
    between = filter(None, map(attempt, shorter[1:] if keeps_labels(own) else ()))
    return _noted(next(filter(keeps_labels, between), own))


def _cores_at_ease(mapper: AffineMapper, window: float, samples: Floats) -> int | None:
    """Those of the plain mapping; `None` if it needs a longer window, and so little leak."""
    try:
        plain = mapper.plain(window)
    except DoesNotFitError:
        return None
    return None if crowded(plain.coding, samples) else core_count(plain)


def _noted(found: Mapping) -> Mapping:
    rule = found.deployment.profile.continuous
    assert rule
    taus = " and ".join(f"{1e6 * tau:g}" for tau in dict.fromkeys([rule.tau_mem, rule.tau_syn]))
    return replace(found, passes=(*found.passes, f"time constants of {taus} µs"))
