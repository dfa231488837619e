"""Activations, resizing and forms of file, against onnxruntime and ONNX's own test cases."""

import importlib
import warnings

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper
from onnx.backend.test.case import node as node_cases
from torch import nn

import spikeport
from tests import random_graphs
from tests.relu.test_onnx_reading import assert_computes, normal, runtime_outputs, saved
from tests.relu_networks import Composed, images, outputs_of


def written(path, text, opset=17, **arrays):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}]> net {text}')
    model.graph.initializer.extend(numpy_helper.from_array(a, name) for name, a in arrays.items())
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("seed", range(len(random_graphs.BLOCKS)))
def test_random_graphs_of_every_block_equal_onnxruntime(tmp_path, seed):
    onnx.save(random_graphs.random_graph(seed), path := tmp_path / "net.onnx")
    x = normal(12, *random_graphs.SHAPE)
    assert_computes(path, x, runtime_outputs(path, x))


@pytest.mark.parametrize(
    ("activation", "levels"),
    [
        (lambda x: x.relu().clamp(max=0.3), 1),
        (lambda x: (x + 0.2).relu() - (x - 0.2).relu(), 1),
        (lambda x: (x + x.abs()) / 2, 1),
        (lambda x: torch.where(x < 0, torch.zeros_like(x), x), 1),
        (lambda x: torch.where((x > -0.1) & (x < 0.1), x, 0.1 * x.sign()), 1),
        (lambda x: torch.maximum(x, 0.1 * x), 2),
        (lambda x: x.abs() * (x.abs() > 0), 2),
        (lambda x: x.relu() - (-x).relu(), 0),
    ],
)
def test_an_activation_gets_one_level_for_each_slope_however_it_is_spelled(activation, levels):
    torch.manual_seed(0)
    layers, x = (nn.Conv2d(2, 3, 3), nn.Conv2d(3, 1, 1)), images(12)
    module = Composed(lambda x, a, b: b(activation(a(x))).abs(), *layers)
    network = spikeport.map(module, "ideal", x).source.network
    assert len(network.layers) == levels + 2
    assert network(x) == pytest.approx(outputs_of(module, x), abs=1e-6)


@pytest.mark.parametrize("other", ["Add (b, b)", "Add (b, w)"])
def test_a_choice_that_jumps_is_refused(run, other):
    nodes = f"b = MatMul (x, w) c = Greater (x, b) d = {other} y = Where (c, x, d)"
    text = f"(float[1, 2, 2] x) => (float[1, 2, 2] y) {{ {nodes} }}"
    run("inspect", written("net.onnx", text, w=normal(2, 2))).refused("Where node", "jumps")


def test_a_relu_after_an_added_bias_gives_exact_zeros(tmp_path):
    nodes = [("Mul", "x s", {}), ("Add", "t0 b", {}), ("Relu", "", {})]
    scales, biases = normal(2, 50)
    network = spikeport.load(saved(tmp_path / "net.onnx", nodes, (50,), s=scales, b=biases))
    assert not network(-(biases + 1.0) / scales).any()


# The modules of ONNX's cases, but for the two of pools, which take seconds to make.
CASES = (
    "abs add batch_normalization clip concat conv convtranspose depthtospace div dropout expand "
    "flatten gather gemm globalaveragepool globalmaxpool hardsigmoid leakyrelu matmul max "
    "mean min mul neg pad prelu reducemax reducemean reducesum relu reshape resize shrink slice "
    "spacetodepth split squeeze sub sum thresholdedrelu tile transpose unsqueeze upsample where"
)
REFUSALS = (
    *("samples of a batch", "training mode", "jumps", "does not depend on its input"),
    *("one constant matrix", "tf_crop_and_resize"),
)


def small_float_cases():
    with warnings.catch_warnings(action="ignore"):
        for name in CASES.split():
            importlib.import_module(f"{node_cases.__name__}.{name}")
    for case in node_cases._NodeTestCases:
        (inputs, outputs), first = case.data_sets[0], case.model.graph.node[0]
        x = inputs[place := int(first.op_type == "Where")]
        is_small = getattr(x, "dtype", None) == np.float32 and x.size < 1000
        if is_small and "expanded" not in case.name and x.size and np.isfinite(x).all():
            yield case, inputs, place, outputs[0]


def test_the_cases_of_onnx_itself_are_right_or_clearly_refused(tmp_path):
    right, path = 0, tmp_path / "net.onnx"
    for case, inputs, place, wanted in small_float_cases():
        graph = case.model.graph
        graph.initializer.extend(
            numpy_helper.from_array(np.asarray(value), given.name)
            for k, (given, value) in enumerate(zip(graph.input, inputs, strict=True))
            if k != place
        )
        del graph.output[1:]
        onnx.save(case.model, path)
        try:
            network = spikeport.load(path)
        except spikeport.InputError as error:
            assert any(words in str(error) for words in REFUSALS), (case.name, error)
            continue
        found = network(inputs[place].reshape(-1, *network.input_shape)).ravel()
        assert found == pytest.approx(np.ravel(wanted), rel=1e-3, abs=1e-4), case.name
        right += 1
    assert right >= 190


@pytest.mark.parametrize(
    ("shape", "nodes"),
    [
        ("[6]", "a = MatMul (x, w) y = Relu (a)"),
        (
            "[2, 1, 6]",
            "a = Unsqueeze <axes = [0]> (x) b = GlobalMaxPool (a) y = LeakyRelu (b)",
        ),
    ],
)
def test_an_input_needs_no_batch_axis(tmp_path, shape, nodes):
    w, rank = normal(6, 3), 4 if "," in shape else 1
    text = f"(float{shape} x) => (float[{', '.join('?' * rank)}] y) {{ {nodes} }}"
    network = spikeport.load(written(tmp_path / "net.onnx", text, 11, w=w))
    x = normal(5, *network.input_shape) - 1
    wanted = np.maximum(x @ w, 0) if rank == 1 else x.max(axis=(2, 3))
    assert network(x) == pytest.approx(np.maximum(wanted, wanted / 100), abs=1e-6)
    assert ["no batch axis" in note for note in network.warnings] == [True] * (rank > 1)


def test_a_mean_over_a_free_batch_is_refused(run):
    text = "(float[N, 3] x) => (float[1, 3] y) { a = ReduceMean <axes = [0]> (x) y = Relu (a) }"
    run("inspect", written("net.onnx", text)).refused("across the samples of a batch")


def test_free_sizes_come_from_the_data_in_either_layout(tmp_path):
    text = "(float[-1, 3, H, W] x) => (float[N, 2, ?, ?] y) { a = Conv (x, w) y = Relu (a) }"
    path, x = written(tmp_path / "net.onnx", text, w=normal(2, 3, 2, 2)), normal(8, 3, 5, 4)
    for given in (x, x.transpose(0, 2, 3, 1)):
        assert_computes(path, given, runtime_outputs(path, x))
    with pytest.warns(spikeport.SpikeportWarning, match="without data"):
        assert spikeport.load(path).input_shape == (3, 32, 32)
    flat = spikeport.map(path, "ideal", normal(8, 48)).source.network
    assert "flat rows, which were read as (3, 4, 4)" in flat.warnings[0]
    with pytest.raises(spikeport.InputError, match=r"the data has \(2, 5, 4\)"):
        spikeport.map(path, "ideal", x[:, :2])


def with_side_file(folder, location="weights"):
    """The paths of a model and of its weights. The model names them as `location`."""
    folder.mkdir(parents=True)
    text = "(float[N, 3] x) => (float[N, 2] y) { a = MatMul (x, w) y = Relu (a) }"
    model = onnx.load(path := written(folder / "net.onnx", text, w=normal(3, 2)))
    (folder / "weights").write_bytes(b"1234" + (tensor := model.graph.initializer[0]).raw_data)
    onnx.external_data_helper.set_external_data(tensor, str(location), offset=4)
    tensor.ClearField("raw_data")
    path.write_bytes(model.SerializeToString())
    return path, folder / "weights"


def test_side_files_load_from_a_cache_of_links(tmp_path):
    (snapshot := tmp_path / "snapshots" / "main").mkdir(parents=True)
    for k, file in enumerate(with_side_file(tmp_path / "blobs")):
        (snapshot / file.name).symlink_to(f"../../blobs/{file.rename(file.with_name(str(k))).name}")
    found = spikeport.load(snapshot / "net.onnx")(np.eye(3))
    assert found == pytest.approx(np.maximum(normal(3, 2), 0))


@pytest.mark.parametrize("way", ["link", "linked folder", "relative", "absolute"])
def test_no_side_file_is_read_from_another_folder(tmp_path, way):
    other = with_side_file(tmp_path / "other")[1]
    places = {"relative": "../other/weights", "absolute": other, "linked folder": "more/weights"}
    path, own = with_side_file(tmp_path / "model", places.get(way, "weights"))
    own.unlink()
    own.symlink_to(other)
    own.with_name("more").symlink_to(other.parent)
    with pytest.raises(spikeport.InputError, match="leads out of its folder"):
        spikeport.load(path)


def test_a_side_file_that_is_too_short_is_refused(tmp_path):
    path, weights = with_side_file(tmp_path / "model")
    weights.write_bytes(b"12")
    with pytest.raises(spikeport.InputError, match="weights ends before the tensor 'w'"):
        spikeport.load(path)
