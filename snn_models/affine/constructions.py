"""Networks with a known error, built instead of trained.

`eps` always bounds the error of each output, apart from floating-point rounding. All rest on one
fact: a neuron whose weights all equal W fires at most 1/W after its earliest input.
"""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from snn_base.values import Floats, Ints, NetworkError, frozen_floats, real_array
from snn_models.affine.mesh import Mesh, box_mesh
from snn_models.affine.network import Network
from snn_models.affine.structure import Block
from snn_models.ends import Affine

# `minimum` holds a d × d encoder.
MAX_OPERANDS = 10_000
# Below this, rounding of ordinary spike times would be as large as the error that we promise.
MIN_EPS = 1e-12


def minimum(d: int, eps: float) -> Network:
    """Lemma 23: an output in (min x, min x + eps], from one neuron. Its size is 2d + 1."""
    return _extreme(d, eps, 1.0)


def maximum(d: int, eps: float) -> Network:
    """An output in [max x − eps, max x): the minimum, with the signs turned."""
    return _extreme(d, eps, -1.0)


def _extreme(d: int, eps: float, sign: float) -> Network:
    if not isinstance(d, Integral) or not 1 <= d <= MAX_OPERANDS:
        raise NetworkError(f"d is {d}; it must be a whole number from 1 to {MAX_OPERANDS:,}.")
    weights = np.full((1, d), 1 / _checked(eps))
    return Network.from_layers((sign * np.eye(d), None), [weights], ([[sign]], None))


def relu(
    a: Any = 1.0, b: float = 0.0, c: float = 1.0, d: float = 0.0, eps: float = 1e-3
) -> Network:
    """Lemma 25: c · max(a · x + b, 0) + d. Its size is at most len(a) + 5."""
    return from_shallow_relu([(np.atleast_2d(real_array(a, "a")), [b]), ([[c]], [d])], eps)


def from_shallow_relu(module: Any, eps: float) -> Network:
    """Theorems 26 and 33: a torch Linear, ReLU, Linear, or its two (weight, bias) pairs.

    A hidden unit becomes one neuron, which fires just after the earlier of two inputs: minus the
    unit's own input, and 0.
    """
    hidden, last = _affine_pair(module)
    # A neuron fires 1/W after its first input, or as soon as 1/2W after it if the two nearly tie.
    weight = _gain(last.weight) / (2 * _checked(eps))
    units = np.arange(hidden.n_out)
    return Network(
        _with_zero(-hidden.weight, -hidden.bias),
        (_earlier_of(units, len(units), weight),),
        len(units) + 1 + units,
        Affine(-last.weight, last.bias + last.weight.sum(axis=1) / weight),
    )


def _affine_pair(module: Any) -> tuple[Affine, Affine]:
    parts = _sequence(module) if hasattr(module, "modules") else module
    if not isinstance(parts, list | tuple) or len(parts) != 2:
        raise NetworkError(
            f"The module is a {type(module).__name__}; give nn.Sequential(Linear, ReLU, Linear), "
            "or its two (weight, bias) pairs."
        )
    hidden, last = Affine.of(parts[0], "the first layer"), Affine.of(parts[1], "the last layer")
    if hidden.n_out != last.n_in:
        raise NetworkError(
            f"The first layer has {hidden.n_out} outputs, but the last takes {last.n_in} inputs. "
            "Matrices are [out, in], as in torch.nn.Linear."
        )
    return hidden, last


def _sequence(module: Any) -> list[Any]:
    """The two layers of a plain `Sequential`; any other `forward` could compute anything."""
    from torch import nn

    idle = (nn.Sequential, nn.Flatten, nn.Dropout, nn.Identity)
    layers = [
        layer
        for _, layer in module.named_modules(remove_duplicate=False)
        if type(layer) not in idle
    ]
    if [type(layer) for layer in layers] != [nn.Linear, nn.ReLU, nn.Linear]:
        found = ", ".join(type(layer).__name__ for layer in layers[:8])
        raise NetworkError(
            f"The module holds {found or 'no layer'}; only nn.Sequential(Linear, ReLU, Linear) "
            "converts. If yours computes just that, pass its two layers: [model.fc1, model.fc2]."
        )
    return layers[::2]


def finite_element(points: Any, simplices: Any, values: Any, eps: float) -> Network:
    """Theorem 29: the piecewise linear function with `values` at the nodes of a mesh.

    `points` is [node, d], `simplices` [simplex, d + 1], and `values` [node] or [node, output].
    The error bound holds on the mesh. Each node with a non-zero value needs a convex patch.
    """
    mesh = Mesh(points, simplices)
    values = _node_values(values, len(mesh.points))
    nodes = np.intersect1d(np.flatnonzero(values.any(axis=1)), mesh.simplices)
    nodes = nodes if len(nodes) else mesh.simplices[0, :1]  # the zero function
    if values.any():
        mesh.check_patches(nodes)
    fan_in, slopes, offsets = mesh.hat_pieces(nodes)
    # Lemma 41: a hat function is max(m, 0), or m − min(m, 0), where m is the least of its pieces.
    heights, count, zero = values[nodes].T, len(nodes), len(offsets)
    weight = _gain(heights) / _checked(eps)
    least = zero + 1 + np.arange(count)
    first = Block(np.cumsum([0, *fan_in]), np.arange(zero), np.full(zero, weight))
    # The copy of m is as late as min(m, 0), so that far from its node a hat is exactly 0.
    second = Block.from_edges(
        2 * count,
        np.concatenate([np.arange(2 * count), count + np.arange(count)]),
        np.concatenate([least, least, np.full(count, zero)]),
        np.full(3 * count, weight),
    )
    decoder = Affine(np.hstack([heights, -heights]), np.zeros(len(heights)))
    outputs = zero + 1 + count + np.arange(2 * count)
    return Network(_with_zero(slopes, offsets), (first, second), outputs, decoder)


def interpolate(
    function: Callable[[Floats], Any], low: Any, high: Any, cells: Any, eps: float
) -> Network:
    """Theorem 31: `function` on the box from `low` to `high`, on a grid of `cells` along each axis.

    `function` takes [point, d] and returns [point] or [point, output]. `eps` bounds the distance
    to the piecewise linear interpolant, whose own error falls with the square of a cell's width.
    """
    points, simplices = box_mesh(low, high, cells)
    return finite_element(points, simplices, function(points.copy()), eps)


def _node_values(values: Any, count: int) -> Floats:
    array = real_array(values, "values")
    if array.ndim not in (1, 2) or len(array) != count:
        raise NetworkError(f"values has shape {array.shape}; give a row for each of {count} nodes.")
    return frozen_floats(array.reshape(count, -1), "values", 2)


def _checked(eps: float) -> float:
    if not isinstance(eps, Real) or not MIN_EPS <= eps < math.inf:
        raise NetworkError(f"eps is {eps}; it must be a finite number of at least {MIN_EPS:g}.")
    return float(eps)


def _gain(decoder: Floats) -> float:
    """The most by which an output moves when every spike moves by 1."""
    return float(np.abs(decoder).sum(axis=1).max()) or 1.0


def _with_zero(weight: Floats, bias: Floats) -> Affine:
    """An encoder with one more input neuron, which fires at 0."""
    return Affine(np.pad(weight, ((0, 1), (0, 0))), np.pad(bias, (0, 1)))


def _earlier_of(sources: Ints, shared: int, weight: float) -> Block:
    pairs = np.column_stack([sources, np.full(len(sources), shared)])
    return Block(2 * np.arange(len(pairs) + 1), pairs.ravel(), np.full(pairs.size, weight))
