"""DATA: a file, a folder, a name, or arrays."""

import logging
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mapper import Deployment
from snn_base.values import Floats
from snn_models.model import LAYOUTS, Model
from snn_models.spike_trains.network import SpikeTrainNetwork
from spikeport.access import check_kind, reading
from spikeport.arrays import read_npy, read_npz
from spikeport.data import downloads
from spikeport.data.binning import binned, holds_events
from spikeport.data.containers import arrays_of, as_array, is_frame, is_from_torch, table_of
from spikeport.data.event_files import EVENT_SUFFIXES, read_events, read_first_spikes
from spikeport.data.generated import shapes, yin_yang
from spikeport.data.idx import read_idx_folder
from spikeport.data.items import fields_of, first_alike, gathered, one_by_one
from spikeport.data.labels import coded, numbered_as
from spikeport.data.samples import Data, Samples
from spikeport.data.sequences import by_step, with_axes_checked
from spikeport.data.spike_lists import NIR_SUFFIXES
from spikeport.errors import InputError, listed, one_of, warn
from spikeport.portable.columns import Columns, Request, columns_of, rows_of, spike_inputs_of
from spikeport.portable.events import names_events, rows_of_events
from spikeport.portable.tables import TABLE_SUFFIXES, read_table

_log = logging.getLogger("spikeport")
_EXAMPLES = 8
_GENERATED = {"yin-yang": yin_yang, "shapes": shapes}
_SPLITS = {
    "test": ("", "_test"),
    "training": ("_train",),
    "validation": ("_val", "_valid", "_validation"),
}
_NO_COLUMNS = "--target names columns of a CSV file; other data keeps its targets in y."
_SPLIT_WORD = "(?P<split>test|train|val|valid|validation)"
_OTHER_SPELLINGS = (f"{_SPLIT_WORD}[-_ .]?(?P<array>[xy])", f"(?P<array>[xy])[- .]?{_SPLIT_WORD}")


class Parsed:
    """DATA that a command reads more than once, and that is parsed only the first time."""

    def __init__(self, source: Any) -> None:
        self.source = source
        self._results: dict[Any, Any] = {}

    def once(self, parse: Callable[..., Any], *options: Any) -> Any:
        if (key := (parse, repr(options))) not in self._results:
            self._results[key] = parse(self.source, *options)
        return self._results[key]

    def table(self, request: Request) -> Any:
        """The features' names only help to find the header, which may have been found already."""
        *options, features = request.for_reading
        known = self._results.get((_table, repr((*options, ()))))
        if known and set(features) <= set(known.names or ()):
            return known
        return self.once(_table, *options, features)


def load_data(
    source: Any,
    target: Columns = None,
    *,
    network: Model | Deployment | None = None,
    optional_target: bool = False,
    test_only: bool = False,
    spike_inputs: int | None = None,
    layout: str | None = None,
    calibration: Samples | None = None,
) -> Data:
    """Read any kind of DATA. Arrays come as `x`, `(x, y)`, or a dict like an .npz file.

    `target` names the target columns of a CSV file, or numbers them from 1. Its other columns are
    matched with those that `network` was trained or calibrated on, or else with those of
    the `calibration` samples, which also give their length to events that state none.
    `test_only` spares unpacking training images that will not be used. With `spike_inputs`, the
    data holds the spike times of that many neurons, or of any number if it is 0. `layout` says
    where its images have their channels.
    """
    window = network.window if isinstance(network, Deployment) else None
    columns = calibration.columns if calibration else None
    calibrated: Any = network.coding if isinstance(network, Deployment) else calibration
    if isinstance(network, Deployment):
        columns, network = network.columns, network.source.network if network.source else None
    if network is not None and network.takes_spikes:
        spike_inputs = network.n_features
    one_of("--layout", layout, (None, *LAYOUTS))
    training = network.training if network else None
    request = Request(
        target,
        optional_target,
        features=network.n_features if network else None,
        # The names of calibration bind, in place of those that the network was trained on.
        columns=columns or (training.columns if training else None),
        target_columns=training.target_columns if training else None,
        spike_inputs=spike_inputs,
    )
    stepped = isinstance(network, SpikeTrainNetwork)
    if isinstance(network, SpikeTrainNetwork) and not network.constant_steps:
        data = _read_steps(source, request, network)
    else:
        data = _read(source, request, test_only)
    splits = list(vars(data).values())
    if spike_inputs is not None:
        splits = [split and replace(split, spike_times=True) for split in splits]
    if network is None:
        return Data(*splits)
    if optional_target:  # then labels are not used
        splits = [split and _without_named_labels(split) for split in splits]
    else:
        splits = [split and numbered_as(split, network.class_names) for split in splits]
    splits = [split and laid_out(split, network, layout) for split in splits]
    if stepped:
        calibrated = calibrated or splits[1]
        splits = [
            split and split.settled(calibrated and calibrated.shared_steps) for split in splits
        ]
        splits[0] = with_axes_checked(splits[0], window or (splits[1] and splits[1].steps))
    return Data(*splits)


def _without_named_labels(samples: Samples) -> Samples:
    return replace(samples, y=None, class_names=None) if samples.class_names else samples


def laid_out(samples: Samples, network: Model, layout: str | None = None) -> Samples:
    if isinstance(network, SpikeTrainNetwork):
        return by_step(samples, network, layout)
    x, guess = network.in_layout(samples.x, layout)
    if x is not samples.x and layout is None:
        _log.info("%s has shape %s, so its channels were moved.", samples.name, samples.x.shape)
    network.check_units(samples)
    return replace(samples, x=x, warnings=(*samples.warnings, guess) if guess else samples.warnings)


def example_samples(source: Any, target: Columns, unlabelled: bool, test_only: bool) -> Floats:
    """A few real samples, in their own shape, on which to check how a model was read.

    With the options of the later `load_data`, a `Parsed` source serves both.
    """
    given = source.source if isinstance(source, Parsed) else source
    x = given[0] if isinstance(given, tuple) and len(given) == 2 else given
    if fields_of(x) or one_by_one(x):
        source = first_alike(x, _EXAMPLES)
    samples = _read(source, Request(target, unlabelled), test_only).test
    return samples.rows(slice(_EXAMPLES)).reshape(-1, *samples.x.shape[1:] or (1,))


def _read(given: Any, request: Request, test_only: bool) -> Data:
    parsed = given if isinstance(given, Parsed) else Parsed(given)
    source, silence = parsed.source, request.spike_inputs is not None
    is_path = isinstance(source, str | os.PathLike)
    if is_path and Path(source).suffix.lower() in TABLE_SUFFIXES and not Path(source).is_dir():
        table = parsed.table(request)
        return Data(Samples(**vars(rows_of(table, str(source), request))))
    if request.target is not None and not request.optional_target and not is_frame(source):
        raise InputError(_NO_COLUMNS)
    if isinstance(source, Data):
        return source
    if is_path:
        return parsed.once(_from_path, request.spike_inputs, test_only)
    if isinstance(source, Mapping):
        return _from_mapping(source, "The data", request.spike_inputs)
    x, y = source if isinstance(source, tuple) and len(source) == 2 else (source, None)
    if is_frame(x):
        samples = Samples(
            **vars(rows_of(table_of(x, silence, request.labels), "The data", request))
        )
        given = samples if y is None else _labelled("The data", samples.x, y)
        return Data(replace(samples, y=given.y, class_names=given.class_names))
    if is_from_torch(x) or (isinstance(x, list) and one_by_one(x) and isinstance(x[0], tuple)):
        x, y = parsed.once(arrays_of) if x is source else arrays_of(x)
    return Data(_labelled("The data", x, y))


def _read_steps(given: Any, request: Request, network: Any) -> Data:
    """For a spike-train network, whose events are counted by step."""
    parsed = given if isinstance(given, Parsed) else Parsed(given)
    source, name, suffix = parsed.source, "The data", None
    if isinstance(source, str | os.PathLike) and Path(source).is_file():
        name, suffix = str(source), Path(source).suffix.lower()
    if suffix in TABLE_SUFFIXES or is_frame(source):
        labels = request.labels if request.target else ["label", "labels"]
        how = (True, labels, request.optional_target)
        table = parsed.once(_table, *how) if suffix else table_of(source, True, labels)
        columns = columns_of(table, name) | dict.fromkeys(table.remarks, "")
        named = request.target and (labels[0] in columns or not request.optional_target)
        return Data(binned(columns, name, network, labels[0] if named else None))
    if request.target is not None and not request.optional_target:
        raise InputError(_NO_COLUMNS)
    if suffix in EVENT_SUFFIXES:
        return Data(read_events(Path(source), network))
    if suffix in (".npz", ".npy"):
        source = parsed.once(_arrays)
    if isinstance(source := fields_of(source) or source, Mapping):
        return _event_splits(source, name, network) or _from_mapping(source, name, None)
    x, y = source if isinstance(source, tuple) and len(source) == 2 else (source, None)
    if fields_of(x):  # one sample's events beside its label, or two samples
        x, y = (source, None) if fields_of(y) else ([x], [y])
    if not suffix and one_by_one(x):
        return Data(gathered(x, y, network))
    return Data(Samples(name, source)) if suffix == ".npy" else _read(parsed, request, False)


def _arrays(path: Any) -> Any:
    return (read_npz if Path(path).suffix.lower() == ".npz" else read_npy)(Path(path))


def _event_splits(arrays: Mapping[str, Any], name: str, network: Any) -> Data | None:
    """Each array of a split has that split's suffix, as t_train does."""
    groups: dict[str, dict[str, Any]] = {title: {} for title in _SPLITS}
    for key, values in arrays.items():
        stem, _, ending = str(key).lower().rpartition("_")
        title = next((title for title in _SPLITS if stem and f"_{ending}" in _SPLITS[title]), None)
        if (stem := stem if title else str(key).lower()) in groups[title or "test"]:
            raise _doubled(arrays, name)
        groups[title or "test"][stem] = values
    if not any(map(holds_events, groups.values())):
        return None
    shared = {key: groups["test"].pop(key) for key in _for_all_splits(groups["test"])}
    test, train, validation = (
        binned(shared | group, name if title == "test" else f"{name} ({title} split)", network)
        if group
        else None
        for title, group in groups.items()
    )
    if test is None and train is not None:
        return Data(replace(train, training_split=True), None, validation)
    return None if test is None else Data(test, train, validation)


def _for_all_splits(arrays: Mapping[str, Any]) -> list[str]:
    """The unit, and a start or a duration that is one number."""
    single = [key for key in ("start", "duration") if key in arrays and np.size(arrays[key]) == 1]
    return [*single, "unit"] if "unit" in arrays else single


def _table(source: Any, *options: Any) -> Any:
    with reading(Path(source), "a CSV file"):
        return read_table(Path(source), *options)


def calibration_samples(
    source: Any, given: Model | Deployment, target: Columns, layout: str | None = None
) -> Samples:
    """The training split of `--calibration`, or all of it."""
    if (source.source if isinstance(source, Parsed) else source) is None:
        raise InputError("Mapping needs calibration data, such as the training inputs.")
    data = load_data(source, target, network=given, optional_target=True, layout=layout)
    features = given.n_features if isinstance(given, Model) else given.coding.n_features
    return (data.train or data.test).for_features(features)


def samples_to_run(
    deployment: Deployment,
    source: Any,
    target: Columns = None,
    *,
    optional_target: bool = False,
    layout: str | None = None,
) -> Samples:
    """The test split, for callers that write no report: warnings on the data are issued here."""
    how: Any = {"optional_target": optional_target, "test_only": True, "layout": layout}
    data = load_data(source, target, network=deployment, **how)
    samples = data.test.for_features(deployment.coding.n_features)
    warn(samples.scoring_warnings)
    return samples


def _labelled(name: str, x: Any, y: Any) -> Samples:
    codes, names = coded(None if y is None else as_array(y), f"{name}: y")
    return Samples(name, as_array(x), codes, class_names=names)


def _from_path(source: Any, spike_inputs: int | None, test_only: bool) -> Data:
    path = Path(source)
    name = str(path).lower().replace("_", "-")
    if (make := _GENERATED.get(name)) and not path.is_file():
        titles = {"test": "test", "train": "training", "validation": "validation"}
        return Data(*(Samples(f"{name} ({t} split)", *make(s)) for s, t in titles.items()))
    if path.is_dir():
        return read_idx_folder(path, test_only=test_only)
    if name in downloads.DATA_SETS:
        return read_idx_folder(downloads.fetch(name), name, test_only)
    if path.suffix.lower() == ".npz":
        return _from_mapping(read_npz(path), str(path), spike_inputs)
    if path.suffix.lower() in NIR_SUFFIXES and path.exists():
        return Data(read_first_spikes(path, spike_inputs_of(spike_inputs, str(path))))
    if path.suffix.lower() == ".npy":
        return Data(Samples(str(path), read_npy(path)))
    if path.is_file():
        check_kind(path, "data")
    raise InputError(
        f"{path} {'is of an unknown kind' if path.exists() else 'does not exist'}; DATA is an "
        ".npz, .npy or .csv file, a folder of IDX files, or yin-yang, shapes, mnist or "
        "fashion-mnist."
    )


def _from_mapping(arrays: Mapping[str, Any], name: str, spike_inputs: int | None) -> Data:
    if names_events(arrays) and "x" not in map(str.lower, map(str, arrays)):
        return Data(
            Samples(**vars(rows_of_events(arrays, name, spike_inputs_of(spike_inputs, name), None)))
        )
    keys, splits = _standard_keys(arrays, name), {}
    for title, suffixes in _SPLITS.items():
        found = [suffix for suffix in suffixes if f"x{suffix}" in keys]
        if len(found) > 1:
            raise _doubled(arrays, name)
        for suffix in found:
            x = arrays[keys.pop(f"x{suffix}")]
            y = arrays[keys.pop(f"y{suffix}")] if f"y{suffix}" in keys else None
            splits[title] = _labelled(f"{name} ({title} split)" if suffix else name, x, y)
    if keys:
        unused = (
            f"The array(s) {listed(list(keys.values()))} of {name} were not used. The test split "
            "is x and y, and the others are x_train and y_train, and x_val and y_val. Rename or "
            "remove the rest."
        )
        splits = {title: replace(split, warnings=(unused,)) for title, split in splits.items()}
    if "test" in splits:
        return Data(splits["test"], splits.get("training"), splits.get("validation"))
    if "training" in splits:
        only = replace(splits["training"], training_split=True)
        return Data(only, None, splits.get("validation"))
    needs = "it needs x, and may have y, x_train and y_train"
    raise InputError(f"{name} has the arrays {list(arrays)}; {needs}.")


def _standard_keys(arrays: Mapping[str, Any], name: str) -> dict[str, str]:
    """From our spelling of each key, such as x_test, to the file's, such as Test_X."""
    keys = {str(key).lower(): key for key in arrays}
    if len(keys) < len(arrays):
        raise _doubled(arrays, name)
    for key in list(keys):
        if match := next(filter(None, (re.fullmatch(p, key) for p in _OTHER_SPELLINGS)), None):
            suffixes = next(each for each in _SPLITS.values() if f"_{match['split']}" in each)
            if not any(match["array"] + suffix in keys for suffix in suffixes):
                keys["{array}_{split}".format_map(match.groupdict())] = keys.pop(key)
    return keys


def _doubled(arrays: Mapping[str, Any], name: str) -> InputError:
    return InputError(f"{name} has two arrays for one split ({listed(list(arrays))}); keep one.")
