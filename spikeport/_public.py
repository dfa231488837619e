"""The names that `import spikeport` offers, but for those that need torch."""

from hardware_profiles import Profile as Profile, ProfileError as ProfileError
from mapper import (
    Deployment as Deployment,
    DoesNotFitError as DoesNotFitError,
    Recording as Recording,
)
from mapper.affine.integer_decoder import IntegerDecoder as IntegerDecoder
from mapper.errors import MappingError as MappingError
from simulator import SimulationError as SimulationError
from snn_models import Network as Network, NetworkError as NetworkError
from snn_models.affine.signed_network import SignedNetwork as SignedNetwork
from snn_models.relu.network import ReluNetwork as ReluNetwork
from snn_models.spike_trains.network import SpikeTrainNetwork as SpikeTrainNetwork
from spikeport.analysis.proof.enclosure import Enclosure as Enclosure
from spikeport.commands.compare import compare as compare
from spikeport.commands.demo import demo as demo
from spikeport.commands.export import export as export
from spikeport.commands.finetune import finetune as finetune
from spikeport.commands.inspect import inspect as inspect, profiles as profiles
from spikeport.commands.integer_decoder import (
    decoder_ticks as decoder_ticks,
    integer_decoder as integer_decoder,
)
from spikeport.commands.load import load as load
from spikeport.commands.map import map as map
from spikeport.commands.mismatch import threshold_errors as threshold_errors
from spikeport.commands.predict import predict as predict
from spikeport.commands.save import save as save
from spikeport.commands.spikes import enclose as enclose, simulate as simulate
from spikeport.commands.sweep import sweep as sweep
from spikeport.commands.train import train as train
from spikeport.commands.tune import tune as tune
from spikeport.commands.validate import validate as validate
from spikeport.data.generated import shapes as shapes, yin_yang as yin_yang
from spikeport.errors import (
    CrossCheckError as CrossCheckError,
    InputError as InputError,
    SpikeportWarning as SpikeportWarning,
    ToleranceError as ToleranceError,
)
from spikeport.exporters.live import to_brian2 as to_brian2, to_neo as to_neo
from spikeport.reports.figures import figures as figures
from spikeport.results.report import Report as Report
