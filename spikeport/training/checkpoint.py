"""The state of an unfinished run, from which it goes on as if it had never stopped."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from spikeport.access import reading, write
from spikeport.errors import InputError

_FORMAT = "spikeport-checkpoint"


@dataclass(frozen=True)
class State:
    """At the end of an epoch. Tensor names start with module., optimiser. or best."""

    tensors: dict[str, Tensor]
    history: list[dict[str, Any]]

    def part(self, prefix: str) -> dict[str, Tensor]:
        items = (item for item in self.tensors.items() if item[0].startswith(prefix))
        return {name.removeprefix(prefix): tensor for name, tensor in items}


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    run: dict[str, Any]  # everything that decides the result

    def write(self, state: State) -> None:
        header = json.dumps({"run": self.run, "history": state.history})
        write(self.path, save(state.tensors, {"format": _FORMAT, "header": header}))

    def read(self) -> State | None:
        if not self.path.exists():
            return None
        with reading(self.path, "a checkpoint"), safe_open(self.path, "pt") as file:
            header, names = json.loads(file.metadata()["header"]), file.keys()
            state = State({name: file.get_tensor(name) for name in names}, header["history"])
            ours = json.loads(json.dumps(self.run))
            differing = [key for key in ours if header["run"].get(key) != ours[key]]
        if differing:
            raise InputError(
                f"{self.path} is an unfinished run that differs in: {', '.join(differing)}. "
                "Repeat that run's command to resume it, or pass --restart to discard it."
            )
        return state
