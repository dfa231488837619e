"""The names that `import spikeport` offers, but for those that need torch."""

from affine_snn import Network, NetworkError
from hardware_profiles import Profile, ProfileError
from mapper import Deployment, DoesNotFitError, MappingError
from mapper.integer_decoder import IntegerDecoder
from simulator import Recording, SimulationError
from spikeport.commands.compare import compare
from spikeport.commands.demo import demo
from spikeport.commands.enclose import enclose
from spikeport.commands.export import export
from spikeport.commands.inspect import inspect, profiles
from spikeport.commands.integer_decoder import decoder_ticks, integer_decoder
from spikeport.commands.map import map
from spikeport.commands.simulate import simulate
from spikeport.commands.train import train
from spikeport.commands.tune import tune
from spikeport.commands.validate import validate
from spikeport.errors import CrossCheckError, InputError, SpikeportWarning, ToleranceError
from spikeport.exporters.live import to_brian2, to_neo
from spikeport.files.models import load, save
from spikeport.files.yin_yang import yin_yang
from spikeport.proof.enclosure import Enclosure
from spikeport.reports.figures import figures
from spikeport.validation.report import Report

__all__ = [
    "CrossCheckError",
    "Deployment",
    "DoesNotFitError",
    "Enclosure",
    "InputError",
    "IntegerDecoder",
    "MappingError",
    "Network",
    "NetworkError",
    "Profile",
    "ProfileError",
    "Recording",
    "Report",
    "SimulationError",
    "SpikeportWarning",
    "ToleranceError",
    "compare",
    "decoder_ticks",
    "demo",
    "enclose",
    "export",
    "figures",
    "inspect",
    "integer_decoder",
    "load",
    "map",
    "profiles",
    "save",
    "simulate",
    "to_brian2",
    "to_neo",
    "train",
    "tune",
    "validate",
    "yin_yang",
]
