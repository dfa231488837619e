"""Our reading of ONNX files and torch modules, against onnxruntime and the modules themselves."""

import warnings
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import helper, numpy_helper
from torch import nn
from torch.nn import functional
from torch.nn.utils import prune

import spikeport
from snn_models.model import LAYOUTS
from spikeport.readers import models
from spikeport.readers.onnx import kinks, operators
from tests.relu_networks import (
    SHAPE,
    Composed,
    batch_norm,
    graph_of,
    images,
    outputs_of,
    random_front,
    random_module,
    small_cnn,
)


def exported(module, path, shape=SHAPE, batch=1, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        options = {"dynamo": False} | options
        torch.onnx.export(module.eval(), (torch.zeros(batch, *shape),), path, **options)
    return path


def runtime_outputs(path, x):
    session = onnxruntime.InferenceSession(path)
    name = session.get_inputs()[0].name
    return np.concatenate([session.run(None, {name: row[None]})[0] for row in x]).reshape(
        len(x), -1
    )


def assert_computes(model, x, wanted):
    """On the ideal chip, with the scored samples among those that set the ranges."""
    deployment = spikeport.map(model, "ideal", x)
    assert np.ptp(wanted) > 0
    found = spikeport.simulate(deployment, x).outputs
    assert found == pytest.approx(wanted, abs=1e-4 * float(np.ptp(wanted)))


def one_relu_twice():
    relu = nn.ReLU()
    return nn.Sequential(nn.Conv2d(2, 3, 3), relu, nn.Conv2d(3, 2, 3), relu, nn.Flatten())


def pooled(pool):
    return nn.Sequential(nn.Conv2d(2, 3, 3), nn.ReLU(), pool, nn.Conv2d(3, 2, 1), nn.ReLU())


PITFALLS = {
    "ReLU as a function": lambda: Composed(
        lambda x, a, b: b(functional.relu(a(x)).relu().flatten(1)),
        nn.Conv2d(2, 3, 3),
        nn.Linear(3 * 6 * 5, 3),
    ),
    "one ReLU twice": one_relu_twice,
    "padding counted": lambda: pooled(nn.AvgPool2d(3, 2, 1, count_include_pad=True)),
    "padding not counted": lambda: pooled(nn.AvgPool2d(3, 2, 1, count_include_pad=False)),
    "ceil mode of an average": lambda: pooled(nn.AvgPool2d(2, ceil_mode=True)),
    "ceil mode with padding": lambda: pooled(nn.AvgPool2d(3, 2, 1, ceil_mode=True)),
    "ceil mode of a maximum": lambda: pooled(nn.MaxPool2d(3, 2, ceil_mode=True)),
    "uneven same padding": lambda: nn.Sequential(
        nn.Conv2d(2, 3, (2, 4), padding="same"), nn.ReLU()
    ),
    "permuted before a flatten": lambda: Composed(
        lambda x, a, b: b(a(x).relu().permute(0, 2, 3, 1).reshape(x.size(0), -1)).relu(),
        nn.Conv2d(2, 3, 3),
        nn.Linear(3 * 6 * 5, 4),
    ),
    "normalised, then padded": lambda: Composed(
        lambda x, a: a((x - torch.tensor([0.4, 0.6])[:, None, None]) / 0.3).relu(),
        nn.Conv2d(2, 3, 3, padding=1),
    ),
    "one dimension, and a softmax": lambda: nn.Sequential(
        *(nn.Flatten(1, 2), nn.Conv1d(16, 4, 3, 2, 1, 2, 2), nn.MaxPool1d(2), nn.ReLU6()),
        *(nn.Flatten(), nn.Linear(4, 3), nn.Softmax(1)),
    ),
}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("name", PITFALLS)
def test_what_other_converters_misread(name):
    torch.manual_seed(0)
    module, x = PITFALLS[name](), images(24)
    assert_computes(module, x, outputs_of(module, x))


def test_a_module_in_training_mode_is_read_as_in_evaluation_and_left_alone():
    module, x = small_cnn().train(), images(24)
    deployment = spikeport.map(module, "ideal", x)
    assert module.training
    wanted = outputs_of(module.eval(), x)
    assert spikeport.simulate(deployment, x).outputs == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_random_graphs_equal_onnxruntime(tmp_path, seed):
    path, x = exported(random_module(seed), tmp_path / "net.onnx"), images(24, seed)
    assert_computes(path, x, runtime_outputs(path, x))


@pytest.mark.parametrize("seed", range(12))
def test_random_joins_and_pools_of_signed_features_equal_onnxruntime(tmp_path, seed):
    path, x = exported(random_front(seed), tmp_path / "net.onnx"), 8 * images(24, seed) - 5
    assert_computes(path, x, runtime_outputs(path, x))


@pytest.mark.parametrize(
    "options",
    [
        {"batch": 3},
        {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}, "do_constant_folding": False},
        {"batch": 2, "dynamo": True, "external_data": True, "dynamic_shapes": ({0: "batch"},)},
    ],
    ids=["fixed batch", "computed shapes", "newer exporter with a side file"],
)
def test_files_of_both_exporters(tmp_path, options):
    module, x = small_cnn(width=16), images(8)
    path = exported(module, tmp_path / "net.onnx", **options)
    assert spikeport.load(path)(x) == pytest.approx(outputs_of(module, x), abs=1e-5)
    if options.get("dynamo"):
        (tmp_path / "net.onnx.data").unlink()
        with pytest.raises(spikeport.InputError, match="file of weights beside it"):
            spikeport.load(path)


@pytest.mark.parametrize("padding", ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
def test_attributes_left_at_their_defaults(tmp_path, padding):
    random, make = np.random.default_rng(0), helper.make_node
    shapes = {"kernel": (3, 2, 2, 3), "scale": 3, "shift": 3, "mean": 3, "variance": 3, "w": (3, 4)}
    arrays = {name: random.uniform(0.1, 1, shape) for name, shape in shapes.items()}
    arrays["kernel"] -= 0.5
    nodes = [
        make("Conv", ["x", "kernel"], ["a"], auto_pad=padding),
        make("BatchNormalization", ["a", "scale", "shift", "mean", "variance"], ["b"]),
        make("Relu", ["b"], ["c"]),
        make("MaxPool", ["c"], ["d"], kernel_shape=[2, 2], auto_pad=padding),
        make("AveragePool", ["d"], ["e"], kernel_shape=[2, 2], pads=[1, 0, 0, 1]),
        make("GlobalAveragePool", ["e"], ["f"]),
        make("Flatten", ["f"], ["g"]),
        make("Gemm", ["g", "w"], ["y"]),
    ]
    ends = [
        [helper.make_tensor_value_info(n, 1, s)] for n, s in (("x", (1, *SHAPE)), ("y", (1, 4)))
    ]
    tensors = [numpy_helper.from_array(a.astype(np.float32), name) for name, a in arrays.items()]
    graph, opsets = helper.make_graph(nodes, "net", *ends, tensors), [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), tmp_path / "net.onnx")
    x = images(24)
    assert_computes(tmp_path / "net.onnx", x, runtime_outputs(tmp_path / "net.onnx", x))


def test_channels_last_data_gives_the_same_result(tmp_path):
    module, x = small_cnn(), images(100)
    for model in (module, exported(module, tmp_path / "net.onnx")):
        deployment = spikeport.map(model, "ideal", x.transpose(0, 2, 3, 1))
        found = spikeport.simulate(deployment, x.transpose(0, 2, 3, 1)).outputs
        assert found == pytest.approx(outputs_of(module, x), abs=1e-5)
    with pytest.raises(spikeport.NetworkError, match=r"takes \(2, 8, 7"):
        spikeport.simulate(deployment, x.transpose(0, 1, 3, 2))


def test_a_misreading_is_caught_on_loading(run, monkeypatch):
    exported(pooled(nn.AvgPool2d(2))[:-1], "net.onnx")
    monkeypatch.setitem(operators.OPERATORS, "AveragePool", operators.OPERATORS["MaxPool"])
    run("inspect", "net.onnx").refused("differs from onnxruntime")


@pytest.mark.parametrize(
    ("layers", "words"),
    [
        ([nn.GELU()], ["Gelu node", "/1/", "Replace that layer"]),
        ([nn.SiLU(), nn.Conv2d(3, 1, 1)], ["Sigmoid node", "smooth", "nn.ReLU stands in"]),
        ([nn.Hardswish()], ["HardSwish node", "smooth"]),
        ([nn.Hardshrink()], ["jumps", "nn.Hardtanh"]),
        ([nn.Softmax(1), nn.ReLU()], ["Softmax node"]),
    ],
)
def test_other_operators_are_refused_by_name(run, layers, words):
    exported(nn.Sequential(nn.Conv2d(2, 3, 3), *layers), "net.onnx")
    run("inspect", "net.onnx").refused("net.onnx", *words)


def test_a_linear_model_is_a_baseline_but_no_work_for_a_chip(trained, yin_yang):
    linear = nn.Linear(4, 3)
    with pytest.raises(spikeport.MappingError, match="No ReLU"):
        spikeport.map(linear, "loihi1", yin_yang)
    baseline = spikeport.validate(trained, yin_yang, baseline=linear, cross_check=0).baseline
    labels = linear(torch.tensor(yin_yang["x"]).float()).argmax(dim=1).numpy()
    assert (baseline.macs, baseline.accuracy) == (12, np.mean(labels == yin_yang["y"]))


def test_a_truncated_file_gets_one_line(run):
    whole = Path(exported(small_cnn(), "net.onnx")).read_bytes()
    Path("net.onnx").write_bytes(whole[: len(whole) // 2])
    run("inspect", "net.onnx").refused("net.onnx", "truncated")


class Wrapped(nn.Module):
    def __init__(self, finish):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 5), nn.ReLU(), nn.Linear(5, 2))
        self.finish = finish

    def forward(self, x):
        return self.finish(x, self.layers(x))


@pytest.mark.parametrize(
    ("finish", "warned"),
    [
        (lambda x, y: -y if x.max() > 9 else y, True),
        (lambda x, y: -y if x.size(1) > 9 else y, False),
    ],
    ids=["values", "shape"],
)
def test_a_branch_that_no_checked_sample_takes_gives_a_warning(tmp_path, finish, warned):
    x, path = np.random.default_rng(0).random((100, 4)), tmp_path / "net.safetensors"
    with warnings.catch_warnings(action="ignore"):
        spikeport.map(Wrapped(finish), "ideal", x, output=path)
    report = spikeport.validate(path, x[:5] / 2, cross_check=0)
    assert any("only the path" in text for text in report.warnings) == warned


def test_a_module_that_returns_several_values_is_named_as_that():
    with pytest.raises(spikeport.InputError, match="returns a dict"):
        spikeport.map(Wrapped(lambda x, y: {"logits": y}), "ideal", np.ones((5, 4)))


def saved(path, nodes, shape, **options):
    onnx.save(graph_of(nodes, shape, **options), path)
    return path


def normal(*shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


POOL = ("MaxPool", "", {"kernel_shape": [2], "strides": [2]})
POOL_PAD_POOL = [("MaxPool", "x", POOL[2]), ("Pad", "t0 p", {}), POOL]
RELU, PADS = ("Relu", "", {}), np.array([0, 0, 1, 0, 0, 1])


def test_zeros_padded_onto_a_pool_of_signed_features_are_not_dropped(tmp_path):
    x, path = normal(40, 1, 8), tmp_path / "net.onnx"
    saved(path, [*POOL_PAD_POOL, RELU], (1, 8), p=PADS)
    assert_computes(path, x, runtime_outputs(path, x))
    saved(path, [*POOL_PAD_POOL, ("Abs", "", {})], (1, 8), p=PADS)
    assert_computes(path, x, runtime_outputs(path, x))


@pytest.mark.parametrize("bounds", [(0, 1e9), (-1e9, 10)], ids=["sign", "scale"])
def test_the_check_on_loading_goes_beyond_the_samples_given(tmp_path, monkeypatch, bounds):
    low, high = np.float32(bounds)
    path = saved(tmp_path / "net.onnx", [("Clip", "x a b", {})], (4,), a=low, b=high)
    monkeypatch.setitem(kinks.ELEMENTWISE, "Clip", lambda node, x, *ends: x)
    with pytest.raises(spikeport.InputError, match="differs from onnxruntime"):
        spikeport.map(path, "ideal", np.eye(4))


@pytest.mark.parametrize("stride", [1, 2])
def test_what_only_onnxruntime_refuses_is_checked_by_the_reference(tmp_path, stride):
    attributes = {"auto_pad": "SAME_UPPER", "dilations": [2, 2], "strides": [stride] * 2}
    w, x = normal(3, 2, 3, 3), normal(5, 2, 7, 7)
    path = saved(tmp_path / "net.onnx", [("Conv", "x w", attributes), RELU], (2, 7, 7), w=w)
    wanted = functional.conv2d(torch.tensor(x), torch.tensor(w), None, stride, 2, 2).relu()
    assert spikeport.load(path)(x) == pytest.approx(wanted.flatten(1).numpy(), abs=1e-4)


@pytest.mark.parametrize("opset", [10, 13, 17, 21])
def test_integer_weights_load(tmp_path, opset):
    w, x = (40 * normal(32, 3)).astype(np.int8), normal(5, 32)
    given = {"opset": opset, "w": w, "s": np.float32(0.5), "z": np.int8(3)}
    nodes = [("DequantizeLinear", "w s z", {}), ("MatMul", "x t0", {}), RELU]
    network = spikeport.load(saved(tmp_path / "net.onnx", nodes, (32,), **given))
    assert network(x) == pytest.approx(np.maximum(x @ (w - 3.0) / 2, 0), abs=1e-6)


@pytest.mark.parametrize("places", [[1, 4], [[0, 1], [2, 0]]])
@pytest.mark.parametrize("as_node", [False, True])
def test_sparse_weights_load(tmp_path, places, as_node):
    parts = (
        numpy_helper.from_array(np.float32([2, 3]), "w"),
        numpy_helper.from_array(np.array(places)),
    )
    weights = helper.make_sparse_tensor(*parts, [3, 2])
    model = graph_of([("MatMul", "x w", {}), RELU], (3,))
    if as_node:
        model.graph.node.insert(0, helper.make_node("Constant", [], ["w"], sparse_value=weights))
    else:
        model.graph.sparse_initializer.append(weights)
    onnx.save(model, tmp_path / "net.onnx")
    assert spikeport.load(tmp_path / "net.onnx")([1.0, 5.0, 7.0]).tolist() == [21, 2]


def keeping_an_activation(layer):
    layer.register_forward_hook(lambda own, _, output: setattr(own, "kept", {"y": [output]}))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "change",
    [
        lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
        nn.utils.weight_norm,
        nn.utils.parametrizations.weight_norm,
        nn.utils.spectral_norm,
        keeping_an_activation,
    ],
)
def test_a_module_that_holds_computed_tensors_loads_and_is_left_alone(change):
    module, x = small_cnn(), images(24)
    change(layer := module.layers[0])
    wanted, held = outputs_of(module, x), dict(vars(layer))
    assert_computes(module, x, wanted)
    assert vars(layer).keys() == held.keys()
    assert all(value is held[name] for name, value in vars(layer).items())


def test_inspect_gives_the_parameters_as_written_beside_the_folded_size(run):
    layers = [nn.Conv2d(2, 3, 1), nn.ReLU(), batch_norm(3), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    module = nn.Sequential(*layers, nn.Linear(3, 4))
    found = spikeport.inspect(exported(module, "net.onnx"))
    assert (found.parameters, found.size) == (9 + 6 + 16, 9 + 4 * 3 * 56 + 4)
    assert "31 in the layers as you wrote them" in str(found)
    assert spikeport.inspect(spikeport.map(module, "ideal", images(4))).parameters == 31


@pytest.mark.parametrize("own", LAYOUTS)
@pytest.mark.parametrize("given", LAYOUTS)
@pytest.mark.parametrize(("shape", "flat"), [((3, 3, 3), False), ((2, 4, 3), True)])
def test_a_layout_is_followed_and_a_guess_is_named(tmp_path, own, given, shape, flat):
    x = normal(5, *shape)
    forms = dict(zip(LAYOUTS, (x, x.transpose(0, 2, 3, 1)), strict=True))
    order = [0, 1, 2, 3] if own == "channels-first" else [0, 3, 1, 2]
    nodes = [("Transpose", "x", {"perm": order}), ("Conv", "t0 w", {}), RELU]
    path = saved(tmp_path / "net.onnx", nodes, forms[own].shape[1:], w=normal(2, shape[0], 2, 2))
    network, data = spikeport.load(path), forms[given].reshape(5, -1) if flat else forms[given]
    found, warning = network.in_layout(data, given)
    assert (found.ravel().tolist(), warning) == (forms[own].ravel().tolist(), None)
    found, warning = network.in_layout(data)
    assert found is data
    assert f"read as {own}" in warning and "--layout" in warning
    if flat:  # then the samples' own shape leaves no doubt
        found, warning = network.in_layout(forms[given])
        assert (found.tolist(), warning) == (forms[own].tolist(), None)
        with pytest.raises(spikeport.NetworkError, match="Leave it out"):
            network.in_layout(forms[given], LAYOUTS[given == LAYOUTS[0]])


@pytest.mark.parametrize("any_size", [False, True])
def test_flat_rows_into_a_module_are_a_guess_only_if_it_takes_other_shapes(any_size):
    head = [nn.AdaptiveAvgPool2d(1)] * any_size + [
        nn.Flatten(),
        nn.Linear(1 if any_size else 16, 2),
    ]
    module, x = nn.Sequential(nn.Conv2d(1, 1, 3), nn.ReLU(), *head), normal(8, 36)
    network = spikeport.map(module, "ideal", x).source.network
    assert network.in_layout(x)[1] is None
    assert ["shape (1, 6, 6)" in note for note in network.warnings] == [True] * any_size


@pytest.mark.parametrize("error", [RuntimeError("odd"), EOFError("odd"), ValueError("odd\nmore")])
def test_no_exception_ends_a_command_with_status_1(run, monkeypatch, error):
    monkeypatch.setattr(models, "is_onnx", Mock(side_effect=error))
    outcome = run("inspect", "net.npz")
    assert outcome.status == 2
    assert f"unexpected {type(error).__name__} (odd)" in outcome.err.splitlines()[-1]
