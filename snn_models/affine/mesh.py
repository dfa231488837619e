"""Simplicial meshes, and the affine pieces of their hat functions."""

import itertools
import math
from typing import Any

import numpy as np

from snn_base.values import Floats, Ints, NetworkError, frozen_floats, real_array

# Each corner of each simplex becomes an input neuron.
MAX_CORNERS = 5_000_000
# In barycentric coordinates: a node this far on the wrong side of a face counts as on it.
_SLACK = 1e-9
_MAX_CONDITION = 1e10


class Mesh:
    """`points` is [node, d], and `simplices` [simplex, d + 1] node numbers.

    A *corner* is one node of one simplex, numbered as in `simplices.ravel()`. Its *piece* is the
    affine function that is 1 at that node and 0 on the opposite face.
    """

    def __init__(self, points: Any, simplices: Any) -> None:
        points = real_array(points, "points")
        self.points = frozen_floats(points[:, None] if points.ndim == 1 else points, "points", 2)
        self.simplices = self._checked(np.asarray(simplices))
        self.nodes = self.simplices.ravel()
        self.slopes = self._slopes()
        self.by_node = np.argsort(self.nodes, kind="stable")

    def _checked(self, simplices: Any) -> Ints:
        count, d = self.points.shape
        if simplices.shape[1:] != (d + 1,) or simplices.dtype.kind not in "iu" or not d:
            raise NetworkError(
                f"simplices has shape {simplices.shape} and type {simplices.dtype}; in {d} "
                f"dimension(s) each row lists {d + 1} node numbers."
            )
        _check_size(simplices.size)
        if not 0 <= simplices.min() <= simplices.max() < count:
            raise NetworkError(
                f"simplices names nodes {simplices.min()} to {simplices.max()}, but points has "
                f"0 to {count - 1}. Count from 0."
            )
        return simplices.astype(np.int64)

    def _slopes(self) -> Floats:
        edges = self.points[self.simplices[:, 1:]] - self.points[self.simplices[:, :1]]
        extent = np.abs(edges).max(axis=1, keepdims=True)  # axes may have different units
        flat = ~(np.linalg.cond(edges / np.where(extent > 0, extent, 1)) < _MAX_CONDITION)
        if flat.any():
            raise NetworkError(
                f"Simplex {np.argmax(flat)}, on nodes {self.simplices[np.argmax(flat)].tolist()}, "
                "has no volume. Remove it, or move a node."
            )
        others = np.linalg.inv(edges).transpose(0, 2, 1)
        slopes = np.concatenate([-others.sum(axis=1, keepdims=True), others], axis=1)
        return slopes.reshape(len(self.nodes), -1)

    def hat_pieces(self, nodes: Ints) -> tuple[Ints, Floats, Floats]:
        """For ascending `nodes`: how many pieces each has, and their slopes and offsets."""
        corners = self.by_node[np.isin(self.nodes[self.by_node], nodes)]
        slopes = self.slopes[corners]
        offsets = 1 - np.einsum("cd,cd->c", slopes, self.points[self.nodes[corners]])
        return np.bincount(self.nodes)[nodes], slopes, offsets

    def check_patches(self, nodes: Ints) -> None:
        """Refuse a node whose hat function is not the least of its pieces, cut off at 0."""
        patches = np.split(self.by_node, np.cumsum(np.bincount(self.nodes))[:-1])
        for node in nodes:
            corners = patches[node]
            around = self.points[self.simplices[corners // self.simplices.shape[1]].ravel()]
            if (self.slopes[corners] @ (around - self.points[node]).T).min() < -1 - _SLACK:
                raise _not_convex(node, self.points[node])
        self._check_rim(nodes)

    def _check_rim(self, nodes: Ints) -> None:
        """No piece bounds a hat beyond the mesh's rim, so no part of the mesh may lie there."""
        corners, faces = self._outer_faces()
        rim = self.points[np.unique(faces)]
        used = np.isin(faces, nodes)
        for index in np.flatnonzero(used.any(axis=1)):
            corner = corners[index]
            if ((rim - self.points[self.nodes[corner]]) @ self.slopes[corner]).min() < -1 - _SLACK:
                node = faces[index][used[index]][0]
                raise NetworkError(
                    f"Node {node} lies on an outer face, {faces[index].tolist()}, that has part of "
                    "the mesh beyond it: the mesh is not convex there, or has a hanging or doubled "
                    "node. Fill the convex hull with simplices, or give such nodes the value 0."
                )

    def _outer_faces(self) -> tuple[Ints, Ints]:
        """The corners whose opposite face belongs to no other simplex, and those faces."""
        width = self.simplices.shape[1]
        others = [np.delete(np.arange(width), corner) for corner in range(width)]
        faces = np.sort(self.simplices[:, others].reshape(len(self.nodes), -1), axis=1)
        order = np.lexsort(faces.T)
        shared = (faces[order[1:]] == faces[order[:-1]]).all(axis=1)
        first, second = order[:-1][shared], order[1:][shared]
        across = self.points[self.nodes[second]] - self.points[self.nodes[first]]
        folded = np.einsum("cd,cd->c", self.slopes[first], across) > -1
        folded |= np.isin(first, second)  # a third simplex on one face
        if folded.any():
            raise NetworkError(
                f"Simplices overlap at the face {faces[first[folded][0]].tolist()}; "
                "each point of the mesh may lie inside only one."
            )
        outer = np.setdiff1d(order, np.concatenate([first, second]))
        return outer, faces[outer]


def _not_convex(node: int, point: Floats) -> NetworkError:
    return NetworkError(
        f"The patch of simplices around node {node}, at {np.round(point, 6).tolist()}, is not "
        "convex, which Theorem 29 requires. Move or reconnect its neighbours, or use interpolate, "
        "whose grid is always fit."
    )


def _check_size(corners: int) -> None:
    if not 0 < corners <= MAX_CORNERS:
        raise NetworkError(
            f"The mesh's simplices have {corners:,} corners, and each takes an input neuron; "
            f"there must be 1 to {MAX_CORNERS:,}. Use fewer simplices."
        )


def box_mesh(low: Any, high: Any, cells: Any) -> tuple[Floats, Ints]:
    """Kuhn's triangulation, in which every patch is convex: d! simplices to a cell."""
    low, high, cells = _checked_box(low, high, cells)
    d = len(cells)
    _check_size(math.factorial(d + 1) * math.prod(cells.tolist()))
    axes = [np.linspace(a, b, count + 1) for a, b, count in zip(low, high, cells, strict=True)]
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, d)
    numbers = np.arange(len(points)).reshape(cells + 1)
    strides = np.array(numbers.strides) // numbers.itemsize
    # A simplex is a walk from a cell's lowest corner to its highest, an axis at a time.
    walks = [np.cumsum([0, *order]) for order in itertools.permutations(strides)]
    origins = numbers[(slice(-1),) * d].reshape(-1, 1, 1)
    return points, (origins + np.array(walks)).reshape(-1, d + 1)


def _checked_box(low: Any, high: Any, cells: Any) -> tuple[Floats, Floats, Ints]:
    given = [
        np.atleast_1d(real_array(v, n)) for v, n in ((low, "low"), (high, "high"), (cells, "cells"))
    ]
    if {array.shape for array in given} <= {(1,), (max(array.size for array in given),)}:
        first, last, counts = np.broadcast_arrays(*given)
        whole = ((counts >= 1) & (counts < MAX_CORNERS) & (counts == np.floor(counts))).all()
        if whole and np.isfinite([first, last]).all() and (first < last).all():
            return first, last, counts.astype(np.int64)
    raise NetworkError(
        f"The box runs from {low} to {high} in {cells} cells. Give each as a number, or one for "
        "each axis, with low below high and a whole number of cells from 1 on."
    )
