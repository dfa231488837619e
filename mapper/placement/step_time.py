"""How long a step takes on a chip that waits for its busiest core, and how long its reset takes."""

from typing import Any, NamedTuple

import numpy as np

from hardware_profiles import Profile
from hardware_profiles.schema import StepTime
from snn_base.values import Floats

# What keeps a core busy, in the order in which `busy_seconds` gives it.
CAUSES = ("updates", "sending", "receiving", "synapses")


class Loads(NamedTuple):
    """What each core does in each step: arrays that broadcast to [..., step, core].

    A message is one spike to one core, its own included.
    """

    neurons: Any
    active: Any  # the neurons that are not at rest
    spikes: Any
    sent: Any  # messages
    received: Any
    events: Any  # synaptic ones


def busy_seconds(prices: StepTime, loads: Loads) -> tuple[Floats, ...]:
    """[..., step, core] for each of the `CAUSES`."""
    return (
        prices.neuron_update * loads.neurons + prices.active_update * loads.active,
        prices.spike * loads.spikes + prices.message_sent * loads.sent,
        prices.message_received * loads.received,
        prices.synaptic_event * loads.events,
    )


def step_seconds(profile: Profile, loads: Loads) -> Floats:
    """[..., step] the time of the busiest core, and then the barrier of all cores in `loads`."""
    assert profile.step_time is not None
    busy = np.asarray(sum(busy_seconds(profile.step_time, loads)))
    return busy.max(axis=-1) + barrier_seconds(profile, busy.shape[-1])


def barrier_seconds(profile: Profile, cores: int) -> float:
    """What so many cores, on as few tiles as hold them, need to agree that a step is over."""
    assert profile.step_time is not None
    tiles = -(-max(cores, 1) // (profile.cores.per_tile if profile.cores else 1))
    return [seconds for least, seconds in profile.step_time.barrier if least <= tiles][-1]


def reset_seconds(profile: Profile, cores: int) -> float:
    """What a processor takes to clear so many cores, or 0 if the profile has no such reset."""
    return cores * profile.reset.per_core


def host_seconds(profile: Profile, messages: float) -> float:
    """What the host takes to send so many messages. It adds to the steps, with a reset or without.

    A sample's period is the sum of its `step_seconds`, this, and `reset_seconds`.
    """
    assert profile.step_time is not None
    return messages * profile.step_time.host_message


def timed_by_load(profile: Profile) -> bool:
    """Whether its steps are as long as their load. A fixed step goes before any prices."""
    fixed = profile.stepped is None or profile.stepped.step is not None
    return not fixed and profile.step_time is not None and profile.cores is not None
