"""Whether a network's input goes to the chip as spikes, or to the host as currents."""

from collections.abc import Iterator

import numpy as np

from hardware_profiles import Profile
from mapper.errors import CalibrationError, DoesNotFitError
from mapper.spike_trains.division import on_chip_levels
from mapper.spike_trains.pools import stand_in
from snn_base.sequences import Sequences
from snn_models.spike_trains.network import SpikeTrainNetwork

# Where a profile states no limit, we take Xylo's. A camera's frames pass it in a few hot pixels,
# and intensities pass it all over, which leaves the weights no room in a chip's registers.
_MOST_SPIKES, _HOT_SHARE = 15, 0.01


class InputValues:
    """What the calibration samples hold."""

    def __init__(self) -> None:
        self.counts, self.events = True, True
        self.largest, self.entries, self.large = 0.0, 0, 0

    def add(self, rows: Sequences) -> None:
        values = rows.once.matrix.data
        self.counts &= rows.are_counts
        self.events &= rows.arrivals is not None
        self.largest = max(self.largest, values.max(initial=0))
        self.entries += len(values)
        self.large += int(np.count_nonzero(values > _MOST_SPIKES))

    def taken_as(self, network: SpikeTrainNetwork, profile: Profile) -> str:
        if network.input == "spikes" and not self.counts:
            raise CalibrationError(
                "The calibration samples hold real or negative values, which no spike carries. "
                "Leave out --input spikes, or give counts of spikes."
            )
        if network.input or not self.counts:
            return network.input or "currents"
        return "currents" if self._too_many(profile) and _host_can_begin(network) else "spikes"

    def warnings(self, network: SpikeTrainNetwork, profile: Profile) -> Iterator[str]:
        if network.input or not self.counts or not self._too_many(profile):
            return
        found = (
            f"The calibration samples hold whole numbers up to {self.largest:,.0f}, which as "
            f"spikes in one step are too many for {profile.name}."
        )
        if _host_can_begin(network):
            yield (
                f"{found} They were taken as currents, so the host runs the first layer. Give "
                "--input spikes to send them to the chip all the same, or --input currents to "
                "confirm this choice."
            )
        else:
            yield (
                f"{found} They were sent all the same, since the chip would have no layer left if "
                "the host took them as currents. Add a spiking layer, or train on fewer spikes."
            )

    def _too_many(self, profile: Profile) -> bool:
        rule = profile.stepped
        if rule and rule.input_spikes_per_step:
            return self.largest > rule.input_spikes_per_step
        ideal = rule.exact if rule else not profile.clockless
        return not (ideal or self.events) and self.large > _HOT_SHARE * self.entries


def _host_can_begin(network: SpikeTrainNetwork) -> bool:
    try:
        return bool(on_chip_levels(stand_in(network, real_valued=True), real_valued=True))
    except DoesNotFitError:
        return False
