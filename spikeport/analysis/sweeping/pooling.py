"""Which models differ only in their seed, going by their records of training."""

from collections.abc import Sequence

from snn_models.model import Model
from spikeport.results.sweep import TRAINED, Cell

Settings = dict[str, Cell]


def differences(networks: Sequence[Model]) -> tuple[list[str], list[Settings], list[bool]]:
    """The axes on which the models differ, each one's settings there, and whether it is pooled."""
    records = [(network.training and network.training.settings) or {} for network in networks]
    # Two models with the same seed are copies, or differ in a way that their records do not show.
    pooled = [bool(record) and records.count(record) == 1 for record in records]
    known = [record for record in records if record]
    names = dict.fromkeys(name for record in known for name in record if name != "seed")
    varied = [name for name in names if _kinds(known, [name]) > 1]
    # The hash of the chip's figures says something only if a profile changed under its name.
    named = [name for name in varied if name != "chip"]
    varied = named if _kinds(known, named) == _kinds(known, varied) else varied
    shown = [*varied, "seed"] if known else []
    settings = [{TRAINED + name: record.get(name) for name in shown} for record in records]
    apart = ["model"] if len(networks) > 1 and not all(pooled) else []
    return [*(TRAINED + name for name in varied), *apart], settings, pooled


def _kinds(records: list[Settings], names: list[str]) -> int:
    return len({tuple(map(record.get, names)) for record in records})
