"""The network that was read, against the module's own forward pass."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from snn_base.values import Floats, NetworkError
from snn_models.spike_trains.network import SpikeTrainNetwork
from spikeport.errors import InputError
from spikeport.readers.modules.calls import WrongCallError
from spikeport.readers.modules.operations import NotModelledError
from spikeport.readers.modules.pullback import Source
from spikeport.readers.modules.readout import Readout
from spikeport.readers.modules.running import Run

# As shares of the largest value: what single precision may do to a potential, and to an output.
_TIE, _ROUNDING = 2e-5, 2e-4
BRANCHES = (
    "{} makes a decision on its data, as an `if` on a tensor does. We read the path that it took "
    "for the samples that were checked, so for others our outputs may not be its own."
)


class DiffersError(Exception):
    """The message says where."""


@contextmanager
def refusing(origin: str, causes: str) -> Iterator[None]:
    """Faults of reading become messages. `causes` say how a module can differ from our reading."""
    try:
        yield
    except NotModelledError as error:
        raise InputError(f"{origin} cannot be read: its result depends on {error}.") from None
    except DiffersError as error:
        raise InputError(
            f"{origin} does not compute the network that we read from it: {error}. It may "
            f"{causes}, none of which Spikeport models."
        ) from None
    except (NetworkError, WrongCallError) as error:
        raise InputError(f"{origin} cannot be read: {str(error).rstrip('.')}.") from None


@dataclass
class Check:
    """Single precision flips an odd spike, after which that sample's two runs may part."""

    network: SpikeTrainNetwork
    sources: list[Source]
    readout: Readout
    samples: int = 0
    steps: int = 0
    ties: int = 0
    active: set[str] = field(default_factory=set)

    def add(self, run: Run, count: int) -> None:
        """Compare the first `count` samples of this run."""
        network, constant = self.network, run.style.constant
        x = network.checked_inputs(run.x[:count, 0] if constant else run.x[:count])
        activity, layers = network.run(x), {layer.name: layer for layer in run.layers}
        differences: list[Any] = []
        for level, source in enumerate(self.sources):
            if source.layer and (theirs := layers[source.layer.name].gave(source.kind)) is not None:
                ours = activity[level].dense()[..., network.neuron_order(level)]
                wrong = ours != theirs if source.kind == "spikes" else _apart(ours, theirs)
                self.active |= {source.layer.name} if theirs.any() else set()
                for sample in np.flatnonzero(wrong.any(axis=(1, 2))):
                    step = int(wrong[sample].any(axis=1).argmax())
                    differences.append((sample, step, level, np.flatnonzero(wrong[sample, step])))
        alike = np.ones(count, bool)
        for sample, step, level, neurons in sorted(differences, key=lambda one: one[:3]):
            if alike[sample]:
                potentials = network.potentials(x, activity, level)[sample, : step + 1]
                self._require_tie(potentials, level, neurons, self.samples + sample)
                alike[sample] = False
        self._compare_outputs(run, activity, alike)
        self.samples, self.steps = self.samples + count, run.steps
        self.ties += count - int(alike.sum())

    def _require_tie(self, potentials: Floats, level: int, neurons: Any, sample: int) -> None:
        node = self.network.nodes[level]
        own = node.order[neurons]
        # A potential shows a flipped spike only by its reset, which may come a step later.
        reached, threshold = potentials[-1 if node.spiking else -2 :, own], node.threshold[own]
        if not node.firing.never:
            nearest = np.round(reached / threshold).clip(1) if node.spikes_per_step != 1 else 1
            scale = np.maximum(np.abs(potentials[:, own]).max(axis=0), np.abs(threshold))
            if (np.abs(reached - nearest * threshold) <= _TIE * scale).any(axis=0).all():
                return
        raise DiffersError(
            f"the {'spikes' if node.spiking else 'potentials'} of its layer {node.name!r} differ "
            f"from ours, first in step {len(potentials) - 1} of sample {sample}"
        )

    def _compare_outputs(self, run: Run, activity: Any, alike: Any) -> None:
        readout = self.readout
        network = replace(self.network, readout=readout.kind)
        theirs = readout.view(run.returned[readout.place].numpy(), run.steps, len(run.x))
        theirs = theirs[:, : len(alike)].swapaxes(0, 1)
        ours = network.decode(network.read_out(activity))
        if ours.size != theirs.size or _apart(ours, theirs.reshape(ours.shape))[alike].any():
            raise DiffersError("its layers equal ours, but the result that it returns differs")

    @property
    def summary(self) -> str:
        ties = f", in {self.ties} of them up to a tie at the threshold" if self.ties else ""
        equal = "and the outputs equal" if self.ties < self.samples else "equals"
        return (
            f"Every layer {equal} its own forward pass on {self.samples} sample(s) "
            f"of {self.steps} steps{ties}."
        )

    @property
    def warnings(self) -> list[str]:
        names = dict.fromkeys(source.layer.name for source in self.sources if source.layer)
        found = []
        if silent := [repr(name) for name in names if name not in self.active]:
            found.append(
                f"In the {self.samples} sample(s) on which the module was checked, no neuron of "
                f"{', '.join(silent)} fired, so the check proves little from there on."
            )
        if self.ties == self.samples:
            found.append(
                "In each sample on which the module was checked, a potential lay so near its "
                "threshold that single precision decided a spike, so the later steps could not be "
                "compared. To compare the outputs, give the module's own to --expect."
            )
        return found


def _apart(ours: Floats, theirs: Floats) -> Any:
    return ~(np.abs(ours - theirs) <= _ROUNDING * np.abs(ours).max(initial=1e-3))
