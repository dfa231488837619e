"""The nodes and edges of a NIR graph, around neurons that the caller describes."""

import math
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import nir
import numpy as np

from mapper import Deployment
from snn_base.convolution import Convolution
from snn_base.values import Floats, Ints
from spikeport.exporters.draft import CannotHoldError
from spikeport.exporters.nir import kernels as nir_kernels
from spikeport.exporters.nir.kernels import Listed

_LABELS = {"input": "0", "references": "_references"}
_MAX_ENTRIES = 100_000_000
# Takes the numbers of a level's neurons, in the shape of their node. Returns that level's chain
# of nodes by name, the spiking one last.
Neurons = Callable[[int, Ints], dict[str, Any]]


class GraphEdges:
    """Node `levelK` holds the neurons of level K.

    `p` has the deployment's parameters, with weights and delays (in seconds) as the graph is to
    hold them. Readers get flat levels, in single precision.
    """

    def __init__(self, deployment: Deployment, p: Mapping[str, Any], reader: str | None) -> None:
        self.deployment, self.p, self.reader, self.entries = deployment, p, reader, 0
        self.nodes: dict[str, Any] = {}
        # Norse and Rockpool take the wrong node for the output unless the loops come first.
        self.loops: list[tuple[str, str]] = []
        self.edges: list[tuple[str, str]] = []
        self.kernels: dict[tuple[str, str], Any] = {}
        slices = deployment.program.level_slices
        names = ["input", *(f"level{level}" for level in range(1, len(slices)))]
        self.neurons: dict[str, Ints] = {
            name: np.arange(own.start, own.stop) for name, own in zip(names, slices, strict=True)
        }
        self.levels = names[1:]
        if not reader:
            self._find_images()

    def _find_images(self) -> None:
        """Give a level the shape of an image if convolutions make all of its synapses."""
        source = self.deployment.source
        flat, image = (
            dict(self.neurons),
            self.deployment.coding.input_image(source and source.network),
        )
        if image is None:
            return
        self.neurons["input"] = image
        if len(references := flat["input"][image.size :]):
            self.neurons["references"] = references.reshape(-1, 1, 1)
        for name, projection in zip(self.levels, self.deployment.program.projections, strict=True):
            kernels = [part for part in projection.parts if isinstance(part, Convolution)]
            self._as_image(name, math.gcd(*(part.channels for part in kernels)))
        if not self.kernels:
            self.neurons = flat

    def _as_image(self, name: str, channels: int) -> None:
        """Without `channels` it may be a pool, which has those of its source."""
        heard, first, size = self._heard(name), self.neurons[name][0], len(self.neurons[name])
        layouts = {origin: self.neurons[origin] - self.neurons[origin].min() for origin in heard}
        images = [origin for origin in heard if origin != "references"]
        delayed = any(delays.any() for _, delays in heard.values())
        if delayed or not images or any(layouts[origin].ndim == 1 for origin in images):
            return
        channels = channels or len(layouts[images[-1]])
        if size % channels or size == channels:
            return
        main = max(images, key=lambda origin: len(heard[origin][0].weights))
        layout = nir_kernels.likeliest_layout(heard[main][0], layouts[main], size, channels)
        found = {
            (origin, name): nir_kernels.convolution(synapses, layouts[origin], layout)
            if origin in images
            else nir_kernels.spread(synapses, len(layouts[origin]), layout)
            for origin, (synapses, _) in heard.items()
        }
        if None not in found.values():
            self.neurons[name], self.kernels = first + layout, self.kernels | found

    def _heard(self, name: str) -> dict[str, tuple[Listed, Floats]]:
        """The synapses into a level and their delays, by the node from which they come."""
        p, own, found = self.p, self.neurons[name], {}
        into = np.flatnonzero((p["targets"] >= own.min()) & (p["targets"] <= own.max()))
        sources = p["sources"][into]
        for origin, theirs in self.neurons.items():
            if len(chosen := into[(sources >= theirs.min()) & (sources <= theirs.max())]):
                ends = p["sources"][chosen] - theirs.min(), p["targets"][chosen] - own.min()
                found[origin] = Listed(*ends, p["weights"][chosen]), p["delays"][chosen]
        return found

    def graph(self, neurons: Neurons, biases: Floats | None = None) -> Any:
        """`biases` are added to the input of each of the deployment's neurons."""
        for name in self.neurons.keys() - self.levels:
            self.nodes[name] = nir.Input(np.array(self.neurons[name].shape))
        self.nodes, read = dict(sorted(self.nodes.items())), set()
        for level, name in enumerate(self.levels, start=1):
            chain, bias = neurons(level, self.neurons[name]), biases
            self._connect(chain)
            for origin, heard in (found := self._heard(name)).items():
                if origin == name and self.reader:
                    self._loop(name, *heard)
                else:
                    self._synapses(origin, name, next(iter(chain)), *heard, bias)
                    bias = None
            read |= found.keys() - {name}
        # A level that nothing reads must still end somewhere.
        outputs = {self.levels[level - 1] for level in self.p["levels"][self.p["outputs"]]}
        ends = [name for name in self.levels if name in outputs or name not in read]
        for name in self.levels[-1:] if self.reader else ends:
            end = "output" if name == self.levels[-1] else name.replace("level", "output")
            self._connect({end: nir.Output(np.array(self.neurons[name].shape))}, [name])
        return nir.NIRGraph(nodes=self.nodes, edges=self.loops + self.edges)

    @property
    def numbers(self) -> dict[str, Ints]:
        """For the metadata: the deployment's number of each neuron of each node."""
        return {f"neurons_of_{name}": numbers for name, numbers in self.neurons.items()}

    def _connect(
        self, chain: dict[str, Any], before: Any = (), after: Any = (), loop: bool = False
    ) -> None:
        self.nodes |= chain
        names = [*before, *chain, *after]
        (self.loops if loop else self.edges).extend(pairwise(names))

    def _synapses(
        self, origin: str, name: str, entry: str, synapses: Listed, delays: Floats, bias: Any
    ) -> None:
        """NIR delays channels, so each distinct source and delay gets a channel of its own."""
        label = f"{_LABELS.get(origin, origin)}_{name}".replace("level", "")
        if kernel := self.kernels.get((origin, name)):
            self._connect({f"weights{label}": kernel}, [origin], [entry])
            return
        source, chain = self.neurons[origin], {}
        columns, width = nir_kernels.places(source)[synapses.sources], source.size
        if source.ndim > 1:
            chain[f"flat{label}"] = nir.Flatten(np.array(source.shape), 0)
        if delays.any():
            pairs, columns = np.unique([columns, delays], axis=1, return_inverse=True)
            shape, width = (pairs.shape[1], width), pairs.shape[1]
            chain[f"copies{label}"] = self._linear(shape, np.arange(width), pairs[0].astype(int), 1)
            chain[f"delays{label}"] = nir.Delay(pairs[1])
        own = self.neurons[name]
        node = self._linear((own.size, width), synapses.targets, columns, synapses.weights)
        if bias is not None and bias[own].any():
            node = nir.Affine(node.weight, self.typed(bias[own]))
        self._connect(chain | {f"weights{label}": node}, [origin], [entry], loop=origin == name)

    def _loop(self, name: str, synapses: Listed, _: Floats) -> None:
        """A level's synapses onto itself, in the form that its reader runs."""
        size, level = self.neurons[name].size, name.removeprefix("level")
        loop = self._linear((size, size), synapses.targets, synapses.sources, synapses.weights)
        if self.reader == "rockpool":  # it ignores a loop outside a subgraph
            self.nodes[name] = _recurrent(self.nodes[name], loop, size)
        else:  # snnTorch rewrites a loop of one Linear, and then fails on it
            back = self._linear((size, size), np.arange(size), np.arange(size), 1)
            chain = {f"weights{level}_{level}": loop, f"return{level}": back}
            self._connect(chain, [name], [name], loop=True)

    def _linear(self, shape: tuple[int, int], rows: Ints, columns: Ints, values: Any) -> Any:
        self.entries += math.prod(map(int, shape))
        if self.entries > _MAX_ENTRIES:
            raise CannotHoldError(
                f"NIR holds weights as dense matrices, with a column for each delay, and this "
                f"graph needs over {_MAX_ENTRIES:,} entries."
            )
        matrix = np.zeros(shape)
        np.add.at(matrix, (rows, columns), values)
        return nir.Linear(self.typed(matrix))

    def typed(self, values: Floats) -> Any:
        return values.astype(np.float32) if self.reader else values


def _recurrent(neurons: Any, loop: Any, size: int) -> Any:
    ends = {"input": nir.Input(np.array([size])), "output": nir.Output(np.array([size]))}
    edges = [("neurons", "loop"), ("loop", "neurons"), ("input", "neurons"), ("neurons", "output")]
    return nir.NIRGraph(nodes=ends | {"neurons": neurons, "loop": loop}, edges=edges)
