"""The mapper's one fork. Past it, no code asks which kind of model it has.

Outside the mapper, only the readers, the store and three more forks in `spikeport` may ask:
`data/loading.py` reads samples as rows or step by step, `analysis/validation/recorded.py` picks the
`Recorded` that scores a recording, and `exporters/families.py` picks an export's `Draft`. A test
holds that, and refuses any flag on a `Model` or a `Coding` that is true for one kind alone.

To add a kind of model:
1. Subclass `Model` in a new folder of `snn_models`. It computes the model's own outputs.
2. Write its reader in `spikeport/readers`, and call it from `models.py` there.
3. Give it a folder in `mapper`, with a `Coding`, a `Mapper` whose passes end in a `Program`, and a
   `Calibration` that names that mapper and the `Effects` that `--explain` measures.
4. List the `Calibration` below, and give the kind its place in the other forks.
5. Store the model in `spikeport/store/own_format.py`, and keep a small file of it in
   `tests/formats`. Its coding's fields are stored without further code.
"""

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
