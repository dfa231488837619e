"""The mapper's one fork. Past it, no code asks which kind of model it has."""

from hardware_profiles import Profile
from mapper.affine.calibration import AffineCalibration
from mapper.calibration import Calibration
from mapper.options import Options
from mapper.relu.mapping import ReluCalibration
from mapper.spike_trains.mapping import TrainsCalibration
from snn_models import Network
from snn_models.model import Model
from snn_models.relu.network import ReluNetwork
from snn_models.spike_trains.network import SpikeTrainNetwork

_KINDS: dict[type[Model], type[Calibration]] = {
    Network: AffineCalibration,
    ReluNetwork: ReluCalibration,
    SpikeTrainNetwork: TrainsCalibration,
}


def calibration_for(network: Model) -> type[Calibration]:
    return next(found for kind, found in _KINDS.items() if isinstance(network, kind))


def checked_profile(network: Model, profile: Profile, options: Options) -> Profile:
    """The profile under the options; refuses at once a network that cannot fit."""
    return calibration_for(network).checked(network, profile, options)
