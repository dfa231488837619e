"""What a forward pass does to its data, operation by operation.

Every number that depends on the data gets an id. The ids are kept beside the tensor's *storage*,
so that views, time folded into the batch, and writes in place need no rules of their own.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from snn_base.values import Ints

# These only move numbers about, so running them on the ids shows where each one went.
_COPIES = {
    *("cat", "stack", "repeat", "clone", "copy", "flip", "roll", "pixel_shuffle"),
    *("index", "index_select", "index_put", "gather", "constant_pad_nd", "upsample_nearest2d"),
    *("masked_fill", "where", "im2col", "pixel_unshuffle", "upsample_nearest1d"),
    *("reflection_pad1d", "reflection_pad2d", "replication_pad1d", "replication_pad2d"),
}
_WEIGHTS = ("mm", "addmm", "bmm", "convolution")


class Traced(NamedTuple):
    """The ids that a tensor had at one moment. Consecutive ones are listed only on demand."""

    first: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] = ()
    listed: Any = None

    @property
    def ids(self) -> Ints:
        if self.listed is not None:
            return self.listed.numpy().astype(np.int64)
        places = np.indices(self.shape, sparse=True)
        steps = (place * stride for place, stride in zip(places, self.strides, strict=True))
        return sum(steps, np.array(self.first))


@dataclass
class Operation:
    """Its result has the ids from `first` on. `arguments` are named as in torch's schema."""

    name: str
    shape: tuple[int, ...]
    arguments: dict[str, Any]
    first: int = 0
    scope: str = ""  # the name of the module that did it


@dataclass
class _Storage:
    ids: Any  # the first of consecutive ones, or a tensor of all
    # The number of the last call of neurons that it depends on, and a half if weights followed.
    latest: float = 0


@dataclass(eq=False)
class Recording(TorchDispatchMode):
    """The id 0 is the constant 0, which is what padding gives."""

    paused: bool = False
    scope: str = ""
    branches: bool = False  # whether Python asked for a truth value of the data
    operations: list[Operation] = field(default_factory=list)
    _storages: dict[StorageWeakRef, _Storage] = field(default_factory=dict)
    _count: int = 0

    def __post_init__(self) -> None:
        super().__init__()
        self._add(Operation("constant", (1,), {"values": torch.zeros(1)}))

    def traced(self, tensor: Any) -> Traced:
        """Of any tensor: one that does not depend on the data gets the ids of a new constant."""
        shape = tuple(tensor.shape)
        if (storage := self._storage(tensor)) is None:
            first = self._add(Operation("constant", shape, {"values": tensor.clone()}))
            return Traced(first, shape, torch.empty(shape, device="meta").stride())
        if isinstance(storage.ids, int):
            return Traced(storage.ids + tensor.storage_offset(), shape, tensor.stride())
        return Traced(0, shape, listed=self._view(tensor).clone())

    def varying(self, values: Any) -> list[Traced]:
        return [self.traced(tensor) for tensor in _tensors(values) if self._storage(tensor)]

    def latest(self, tensor: Any) -> float:
        return storage.latest if (storage := self._storage(tensor)) else -1

    def mark(self, tensor: Any, name: str, arguments: dict[str, Any], latest: float) -> None:
        """Give the tensor new ids, as the result of this operation."""
        first = self._add(Operation(name, tuple(tensor.shape), arguments, scope=self.scope))
        if tensor.is_contiguous() and tensor.numel() == _stored(tensor):
            self._storages[_key(tensor)] = _Storage(first, latest)
        else:
            self._write(tensor, torch.arange(first, self._count).view(tensor.shape), latest)

    def __torch_dispatch__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if self.paused or func.is_view:
            return func(*args, **kwargs)
        tensors = _tensors((args, kwargs))
        latest = max(map(self.latest, tensors), default=-1)
        name = func.overloadpacket.__name__.strip("_")
        if latest < 0 or name.endswith("_like") or name.startswith("new_"):
            return func(*args, **kwargs)
        self.branches |= name == "local_scalar_dense" and args[0].dtype == torch.bool
        latest = latest // 1 + 0.5 if name in _WEIGHTS else latest
        arguments = _named(func, args, kwargs)
        moved = self._moved(func, args, kwargs) if self._copies(name, arguments) else None
        writes = func._schema.is_mutable and torch.Tag.inplace_view not in func.tags
        if moved is None:
            if writes and torch.is_tensor(arguments.get("self")):  # a constant is about to change
                arguments["self"] = self.traced(arguments["self"])
            arguments = {key: self._operand(value) for key, value in arguments.items()}
        result = func(*args, **kwargs)
        for index, tensor in enumerate(_tensors(result)):
            if moved is not None:
                self._write(tensor, moved, latest)
            elif writes or _key(tensor) not in map(_key, tensors):
                self.mark(tensor, f"{name} (its indices)" if index else name, arguments, latest)
        return result

    def _copies(self, name: str, arguments: dict[str, Any]) -> bool:
        if name not in _COPIES or arguments.get("value") or arguments.get("accumulate"):
            return False
        places = _tensors([arguments.get(key) for key in ("index", "indices", "mask", "condition")])
        return not any(map(self._storage, places))

    def _moved(self, func: Any, args: Any, kwargs: Any) -> Any:
        """The ids of a copy. They pass as doubles, which every such operation takes."""

        def ids(tensor: Any) -> Any:
            numbers = tensor.is_floating_point() or self._storage(tensor)
            return torch.tensor(self.traced(tensor).ids, dtype=torch.double) if numbers else tensor

        args, kwargs = tree_map_only(torch.Tensor, ids, (args, kwargs))
        return func(*args, **kwargs)

    def _operand(self, value: Any) -> Any:
        varies = isinstance(value, torch.Tensor) and self._storage(value)
        return self.traced(value) if varies else value

    def _add(self, operation: Operation) -> int:
        operation.first = self._count
        self._count += max(int(np.prod(operation.shape)), 1)
        self.operations.append(operation)
        return operation.first

    def _storage(self, tensor: Any) -> _Storage | None:
        return self._storages.get(_key(tensor)) if tensor.layout == torch.strided else None

    def _view(self, tensor: Any) -> Any:
        ids = self._storages[_key(tensor)].ids
        return ids.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def _write(self, tensor: Any, ids: Any, latest: float) -> None:
        size = _stored(tensor)
        if (storage := self._storage(tensor)) is None:
            # The rest of the storage keeps the constants that it holds.
            first = self.traced(tensor.as_strided((size,), (1,), 0)).first
            storage = self._storages[_key(tensor)] = _Storage(first)
        if isinstance(storage.ids, int):
            storage.ids = torch.arange(storage.ids, storage.ids + size)
        storage.latest = max(storage.latest, latest)
        self._view(tensor).copy_(ids)


class SumPools(torch.overrides.TorchFunctionMode):
    """Sinabs's sum pool is torch's power pool, which would arrive as sign, abs and relu."""

    def __torch_function__(self, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func is torch.nn.functional.lp_pool2d and args[1] == 1:
            stride, ceil_mode = kwargs["stride"] or args[2], kwargs["ceil_mode"]
            return torch.nn.functional.avg_pool2d(args[0], args[2], stride, 0, ceil_mode, True, 1)
        return func(*args, **kwargs)


def _key(tensor: Any) -> StorageWeakRef:
    """It lets the numbers be freed, but keeps a new storage from taking the same address."""
    return StorageWeakRef(tensor.untyped_storage())


def _stored(tensor: Any) -> int:
    return tensor.untyped_storage().nbytes() // tensor.element_size()


def _tensors(values: Any) -> list[Any]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def _named(func: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    defaults = {one.name: one.default_value for one in func._schema.arguments}
    return defaults | dict(zip(defaults, args, strict=False)) | kwargs
