"""The chip's rule, in one place. Other code asks a `Neuron`, and does not branch on its kind."""

from hardware_profiles.neurons.base import Neuron
from hardware_profiles.neurons.clockless import ClocklessNeuron
from hardware_profiles.neurons.continuous import ContinuousNeuron
from hardware_profiles.neurons.stepped import SteppedNeuron
from hardware_profiles.schema import Profile


def neuron_of(profile: Profile) -> Neuron:
    if profile.clockless:
        return ClocklessNeuron(profile)
    return SteppedNeuron(profile) if profile.stepped else ContinuousNeuron(profile)
