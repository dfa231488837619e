"""Read an ONNX file or a torch module, and check our reading against its own outputs."""

import io
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from warnings import catch_warnings, simplefilter

import numpy as np
import onnx

from snn_base.onnx_files import session_of
from snn_base.progress import progress
from snn_base.values import Floats
from snn_models.relu.network import ReluNetwork
from spikeport.errors import InputError, first_line, warn
from spikeport.readers.copies import copied
from spikeport.readers.onnx.files import whole_model
from spikeport.readers.onnx.graph import data_input, reduced, reference_outputs
from spikeport.readers.onnx.inputs import Form, forms, with_batch_axis
from spikeport.readers.onnx.labels import Labelling
from spikeport.readers.onnx.node import BatchAxisError
from spikeport.readers.onnx.outputs import one_output
from spikeport.readers.onnx.quantised import is_quantised, unrounded, with_file

# They compute in single precision, and we in double. It is a share of the largest output.
_TOLERANCE = 1e-3
_OF_A_HEAD = 0.01  # the least "largest output", since a sigmoid may be near 0 for all samples
_SCALES = (1.0, 0.01, 100.0)  # of the random samples
_TO_PYTHON = ("__bool__", "__float__", "__int__", "__index__", "item", "tolist", "numpy")


def from_onnx(path: Path, samples: Floats | None, output: str | None = None) -> ReluNetwork:
    """`samples` have the shape that their file gives them. Random ones are checked as well."""
    model = whole_model(path)
    labelling = one_output(model, output, str(path))
    refusals = []
    for form in forms(data_input(model, str(path)), samples, str(path)):
        try:
            network = _checked(model, form, labelling, samples, path)
            if samples is None:  # then no report may follow, in which the notes would stand
                warn(form.warnings)
            return replace(network, warnings=(*network.warnings, *form.warnings))
        except InputError as error:
            refusals.append(InputError(" ".join((str(error), *form.warnings))))
            if not isinstance(error.__context__, BatchAxisError):
                break
    raise refusals[0] from None


@progress("Reading the model")
def _checked(
    model: Any, form: Form, labelling: Labelling, samples: Floats | None, path: Path
) -> ReluNetwork:
    batch, shape = form.batch or 1, form.shape
    if form.batch is None:
        model = with_batch_axis(model, data_input(model, str(path)).name, shape)
    model, quantised = unrounded(model, data_input(model, str(path)), (batch, *shape), str(path))
    given = data_input(model, str(path))
    if quantised and (units := quantised.output_units) and labelling.threshold is not None:
        labelling = replace(labelling, threshold=units.real(labelling.threshold))
    network = reduced(model, str(path), batch, shape, labelling)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(given.type.tensor_type.elem_type)
    groups = _random_samples(network.input_shape)
    if samples is not None and samples[0].size == network.n_features:
        groups.insert(0, network.in_layout(samples)[0].reshape(-1, *network.input_shape))
    if dtype.kind in "iu":
        groups = [rows.clip(np.iinfo(dtype).min, np.iinfo(dtype).max) for rows in groups]
    groups = [rows.astype(dtype) for rows in groups]
    rows = np.concatenate(groups)
    batches = np.resize(rows, (-(-len(rows) // batch), batch, *shape))
    theirs, judge = _run_onnx(path, model, given.name, batches)
    _compare(network, groups, theirs, str(path), judge)
    if labelling.decides:
        if quantised and (kind := quantised.input_type).kind in "iu":
            rows = np.rint(rows).clip(np.iinfo(kind).min, np.iinfo(kind).max).astype(kind)
        scores = quantised(rows) if quantised else theirs[: len(rows)].astype(float)
        labels, judge = _own_labels(path, labelling.judge, form, rows)
        labelling.check(network.head, scores, labels, str(path), judge)
    return with_file(network, quantised, samples) if quantised else network


def _own_labels(path: Path, model: Any, form: Form, rows: Any) -> tuple[Any, str]:
    """Each sample fills a batch, since a quantised file's scales may follow the batch."""
    if form.batch is None:
        model = with_batch_axis(model, data_input(model, str(path)).name, form.shape)
    size = form.batch or 1
    batches = [np.resize(row, (size, *form.shape)) for row in rows]
    labels, judge = _run_onnx(path, model, data_input(model, str(path)).name, batches)
    return labels[::size], judge


def _run_onnx(path: Path, model: Any, name: str, batches: Any) -> tuple[Floats, str]:
    """The file's own outputs, and who computed them."""
    try:  # fused operators would round the activations too, where only the weights are integers
        session = session_of(model.SerializeToString())
        outputs, judge = [session.run(None, {name: x})[0] for x in batches], "onnxruntime"
    except Exception as refusal:
        try:
            outputs = [reference_outputs(model, name, x) for x in batches]
            judge = "ONNX's reference evaluator"
        except Exception as error:
            raise InputError(
                f"{path} was not loaded, since neither onnxruntime ({first_line(refusal)}) nor "
                f"ONNX's reference evaluator ({first_line(error)}) runs it, and so our reading "
                "cannot be checked. Export it in a form that onnxruntime runs."
            ) from None
    return np.concatenate([np.reshape(y, (len(batches[0]), -1)) for y in outputs]), judge


def from_module(module: Any, samples: Floats | None) -> ReluNetwork:
    """A copy is put in evaluation mode and traced, so the user's module stays as it is."""
    import torch

    origin = f"The {type(module).__name__}"
    if samples is None:
        raise InputError(
            f"{origin} is a torch module, whose input shape only its data shows. Give it to map "
            "or validate with that data, or export it to ONNX."
        )
    module = copied(module, origin)

    @torch.no_grad()
    def run(rows: Any) -> Any:
        outputs = module(torch.tensor(rows, dtype=torch.float32).contiguous())
        if not isinstance(outputs, torch.Tensor):
            raise InputError(
                f"{origin} returns a {type(outputs).__name__}, but it must return one tensor. Wrap "
                "it in a module whose forward returns only the outputs that you need."
            )
        return outputs

    rows = _accepted(run, samples, origin)
    try:
        traced = onnx_bytes(module, rows.shape[1:])
    except Exception as error:
        raise InputError(
            f"{origin} cannot be traced ({first_line(error)}). Export it to an .onnx file "
            "yourself, and give that."
        ) from None
    graph = onnx.load_from_string(traced)
    if is_quantised(graph):
        raise InputError(
            f"{origin} is quantised, and such a network is read only from an .onnx file. Export "
            "it with torch.onnx.export(..., dynamo=False), and give that."
        )
    network = reduced(graph, origin, 1, rows.shape[1:])
    branches = _looks_at_values(module, rows)
    # Random samples would take other branches, of which the note below warns.
    groups = [rows] if branches else [rows, *_random_samples(rows.shape[1:])]
    _compare(network, groups, run(np.concatenate(groups)).numpy(), origin, "the module itself")
    branching = (
        f"{origin} turns values of its data into Python numbers, as an `if` on a tensor does. We "
        "read only the path that it takes for an input of zeros, so for other samples our analytic "
        "outputs may not be its own. Check them by giving its outputs to validate --expect."
    )
    warnings = ((branching,) if branches else ()) + _on_a_guessed_image(run, samples, rows, origin)
    return replace(
        network, warnings=warnings, parameters=sum(p.numel() for p in module.parameters())
    )


def _looks_at_values(module: Any, rows: Floats) -> bool:
    """Tracing warns of this too, but also of every harmless test of a shape."""
    import torch

    called = set()

    class Watched(torch.Tensor):
        """Whatever is computed from such a tensor is one too."""

        @classmethod
        def __torch_function__(cls, func: Any, *arguments: Any, **keywords: Any) -> Any:
            called.add(getattr(func, "__name__", ""))
            return super().__torch_function__(func, *arguments, **keywords)

    with torch.no_grad():
        module(torch.tensor(rows, dtype=torch.float32).contiguous().as_subclass(Watched))
    return not called.isdisjoint(_TO_PYTHON)


def onnx_bytes(module: Any, shape: tuple[int, ...]) -> bytes:
    import torch

    file = io.BytesIO()
    with catch_warnings():  # the tracing exporter is deprecated, but much the faster
        simplefilter("ignore")
        torch.onnx.export(module, (torch.zeros(1, *shape),), file, dynamo=False)  # type: ignore[arg-type]
    return file.getvalue()


def _accepted(run: Callable[[Any], Any], samples: Floats, origin: str) -> Floats:
    """The samples, in the first of their likely layouts that the module takes."""
    errors, pair = [], np.resize(samples, (max(len(samples), 2), *samples.shape[1:]))
    for rows in _layouts(pair):
        try:
            # Torch may take a batch without channels for the channels of one image.
            if len(run(rows[:2])) == 2 and len(run(rows[:1])) == 1:
                return rows
        except InputError:
            raise
        except Exception as error:
            errors.append(error)
    reason = first_line(errors[0]) if errors else "it does not give a row for each sample"
    raise InputError(
        f"{origin} does not take samples of shape {samples.shape[1:]} ({reason}). Give the data "
        "in the shape that it was trained on."
    )


def _layouts(samples: Floats) -> Iterator[Floats]:
    count, size = len(samples), samples[0].size
    yield from (
        samples,
        samples[:, None],
        np.moveaxis(samples, -1, 1),
        samples.reshape(count, size),
    )
    for channels in (1, 3) if samples.ndim == 2 else ():
        if channels * (side := math.isqrt(size // channels)) ** 2 == size:
            yield samples.reshape(count, channels, side, side)


def _on_a_guessed_image(
    run: Callable[[Any], Any], samples: Floats, rows: Floats, origin: str
) -> tuple[str, ...]:
    """Flat rows were taken for square images. That is a guess if the module takes others too."""
    if samples.ndim != 2 or rows.ndim != 4:
        return ()
    channels, side = rows.shape[1:3]
    for height in (h for h in range(side - 1, 1, -1) if side**2 % h == 0):
        other = (channels, height, side**2 // height)
        with suppress(Exception):
            run(rows[:1].reshape(1, *other))
            return (
                f"{origin} was given flat rows, which were read as images of shape "
                f"{rows.shape[1:]}. It also takes other shapes, such as {other}. To be sure, "
                "give the samples in the shape that it was trained on.",
            )
    return ()


def _random_samples(shape: tuple[int, ...]) -> list[Floats]:
    """At each scale, one of both signs and one of each. A max-pool hides lone negative values."""
    random = np.random.default_rng(0)
    found = (scale * random.standard_normal((3, *shape), np.float32) for scale in _SCALES)
    return [np.array([mixed, np.abs(high), -np.abs(low)]) for mixed, high, low in found]


def _compare(network: ReluNetwork, groups: list[Any], theirs: Any, origin: str, judge: str) -> None:
    """No group is judged by the outputs of a later one, which may be far larger."""
    steps = [step.function for step in network.head.steps]
    largest = _OF_A_HEAD * bool(steps)
    # onnxruntime's probabilities near 0 are rough, and their logarithms the more so.
    undo: Any = np.exp if "log" in steps else np.asarray
    for rows in groups:
        ours, wanted, theirs = undo(network(rows)), undo(theirs[: len(rows)]), theirs[len(rows) :]
        if ours.size != wanted.size:
            raise InputError(
                f"{origin}: our reading of it differs from {judge}, which gives {wanted[0].size} "
                f"outputs per sample where we have {ours[0].size}, so it was not loaded. Export "
                "it with its padding stated, and not as auto_pad."
            )
        gap = np.abs(ours.ravel() - wanted.ravel()).max()
        largest = max(largest, float(np.abs(wanted).max()))
        if not gap <= _TOLERANCE * largest:
            raise InputError(
                f"{origin}: our reading of it differs from {judge} by {gap:.3g}, in outputs of up "
                f"to {largest:.3g}, so it was not loaded. It may branch on its data, be in "
                "training mode, or use half precision. Export it in float32 after module.eval()."
            )
