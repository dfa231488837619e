"""What each chip can do: one TOML file per chip, its schema, and the chip's `Neuron`.

To add a chip, write `chips/NAME.toml` with the keys of `schema/`. Give each figure its `basis`
and `source`, and leave out what is unknown. The tests over all profiles then cover it. If its maker
has an emulator, add a script to `tests/peers` and a test to `tests/simulator/test_peers.py`, and
say so in `checked_against`. If you correct a released figure, list the wrong value in
`corrections.toml`, so that saved deployments warn of it.
"""

from hardware_profiles.loading import load_profile
from hardware_profiles.neurons import neuron_of
from hardware_profiles.neurons.base import Neuron
from hardware_profiles.schema import Profile, ProfileError

__all__ = ["Neuron", "Profile", "ProfileError", "load_profile", "neuron_of"]
