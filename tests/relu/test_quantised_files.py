"""Quantised ONNX files, against onnxruntime and against their arithmetic written out in NumPy."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import spikeport
from snn_base.values import NetworkError
from snn_models.relu.quantised_file import QuantisedFile
from spikeport.errors import ToleranceError
from spikeport.readers.onnx import reading
from tests.relu_networks import graph_of

RANDOM = np.random.default_rng(0)
IMAGES = RANDOM.normal(size=(60, 2, 4, 4)).astype(np.float32)
INTEGERS = RANDOM.integers(-128, 128, (200, 6)).astype(np.int8)
FIRST, SECOND = (RANDOM.integers(-90, 90, shape).astype(np.int8) for shape in ((6, 8), (8, 3)))
UNSIGNED = {"activation_type": QuantType.QUInt8}
FORMS = {
    "pairs": (17, {}),
    "pairs of opset 11": (11, {}),
    "pairs by channel": (13, {"per_channel": True, **UNSIGNED}),
    "pairs of 16 bits": (21, {"activation_type": QuantType.QInt16}),
    "symmetric pairs": (17, {"extra_options": {"ActivationSymmetric": True}}),
    "operators": (17, {"quant_format": QuantFormat.QOperator, "per_channel": True, **UNSIGNED}),
    "dynamic": (17, None),
}


def saved(model, path):
    onnx.save(onnx.shape_inference.infer_shapes(model), path)
    return path


def residual_network(opset):
    shapes = {"a": (3, 2, 3, 3), "b": (3, 3, 1, 1), "c": (3,), "w": (3, 12), "d": (3,)}
    random = np.random.default_rng(1)
    nodes = [
        ("Conv", "x a c", {"pads": [1] * 4}),
        ("Relu", "", {}),
        ("Conv", "t1 b", {}),
        ("Add", "t1 t2", {}),
        ("Relu", "", {}),
        ("AveragePool", "", {"kernel_shape": [2, 2], "strides": [2, 2]}),
        ("Flatten", "", {}),
        ("Gemm", "t6 w d", {"transB": 1}),
    ]
    weights = {name: random.normal(size=shape) for name, shape in shapes.items()}
    model = graph_of(nodes, IMAGES.shape[1:], opset, **weights)
    for node in model.graph.node:
        node.name = f"layer {node.output[0]}"
    del model.graph.output[0].type.tensor_type.shape.dim[2:]
    return model


def runtime_outputs(path, x, optimised=False):
    options = onnxruntime.SessionOptions()
    if not optimised:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    return np.concatenate([session.run(None, {"x": row[None]})[0] for row in x])


def quantised_by_onnxruntime(folder, opset, options):
    source, path = saved(residual_network(opset), folder / "float.onnx"), folder / "net.onnx"
    if options is None:
        quantization.quantize_dynamic(source, path, weight_type=QuantType.QUInt8)
    else:
        batches = iter([*({"x": row[None]} for row in IMAGES), None])
        reader = Mock(["get_next"], get_next=lambda: next(batches))
        quantization.quantize_static(source, path, reader, **options)
    return path


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_files_outputs_and_the_levels_of_the_float_network(
    form, tmp_path, monkeypatch
):
    monkeypatch.delattr(reading, "reference_outputs")  # onnxruntime must run the float graph too
    path = quantised_by_onnxruntime(tmp_path, *FORMS[form])
    network, wanted = spikeport.load(path), runtime_outputs(path, IMAGES)
    assert np.array_equal(network(IMAGES), wanted)
    assert [level.size for level in network.levels] == [48, 48]
    gaps = replace(network, quantised=None)(IMAGES) - wanted
    step = np.ptp(wanted) / 2 ** (16 if "16" in form else 8)
    assert 0 < np.sqrt(np.mean(gaps**2)) < 4 * step  # each layer adds its roundings


def test_expected_outputs_may_come_from_integer_kernels(tmp_path):
    path = quantised_by_onnxruntime(tmp_path, *FORMS["pairs by channel"])
    theirs = runtime_outputs(path, IMAGES, optimised=True)
    deployment = spikeport.map(path, "ideal", IMAGES)
    assert spikeport.validate(deployment, IMAGES, expect=theirs, cross_check=0).expect.matches
    with pytest.raises(ToleranceError, match="differ from --expect"):
        spikeport.validate(deployment, IMAGES, expect=1.2 * theirs, cross_check=0)


def integer_network(path, zero=-128, opset=13):
    """It takes and gives int8. With the default zero point, its hidden pair is a ReLU."""
    nodes = [
        ("DequantizeLinear", "x si zi", {}),
        ("DequantizeLinear", "a sw", {}),
        ("MatMul", "t0 t1", {}),
        ("QuantizeLinear", "t2 sh zh", {}),
        ("DequantizeLinear", "t3 sh zh", {}),
        ("DequantizeLinear", "b sw", {}),
        ("MatMul", "t4 t5", {}),
        ("QuantizeLinear", "t6 so zo", {}),
    ]
    scales = {"si": 2.0**-5, "sw": 2.0**-6, "sh": 2.0**-5, "so": 2.0**-1}
    arrays = {name: np.float32(scale) for name, scale in scales.items()}
    arrays |= {"zi": np.int8(-7), "zh": np.int8(zero), "zo": np.int8(5), "a": FIRST, "b": SECOND}
    model = graph_of(nodes, (6,), opset, **arrays)
    for end in (*model.graph.input, *model.graph.output):
        end.type.tensor_type.elem_type = onnx.TensorProto.INT8
    return saved(model, path)


def by_hand(zero=-128, rounded=np.rint):
    hidden = rounded((INTEGERS + 7.0) @ FIRST / 64).clip(-128 - zero, 127 - zero) / 32
    return rounded(hidden @ SECOND / 32) / 2


@pytest.mark.parametrize(("opset", "zero"), [(10, -128), (13, -128), (21, -128), (13, -30)])
def test_the_chip_keeps_the_clip_between_two_layers(opset, zero, tmp_path):
    network = spikeport.load(integer_network(tmp_path / "net.onnx", zero, opset))
    assert np.array_equal(network(INTEGERS), by_hand(zero))
    outputs = spikeport.simulate(spikeport.map(network, "ideal", INTEGERS), INTEGERS).outputs
    assert outputs == pytest.approx(by_hand(zero, rounded=np.asarray), abs=1e-4)


def test_the_file_stays_the_reference_in_a_saved_model_and_a_deployment(tmp_path):
    path = integer_network(tmp_path / "net.onnx")
    network, model, chip = spikeport.load(path), *(tmp_path / f"{k}.safetensors" for k in "mc")
    spikeport.save(network, model)
    spikeport.save(spikeport.map(network, "loihi1", INTEGERS), chip)
    path.unlink()
    assert spikeport.load(model) == network
    assert np.array_equal(spikeport.predict(model, INTEGERS).outputs, by_hand())
    for expected in (by_hand(), (2 * by_hand() + 5).astype(np.int8)):
        found = spikeport.validate(chip, INTEGERS, expect=expected, cross_check=0).expect
        assert found.max_difference == 0


def test_a_threshold_on_integer_outputs_keeps_its_meaning(tmp_path):
    model = onnx.load(integer_network(tmp_path / "net.onnx"))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(8, np.int8), "cut"))
    model.graph.node.append(onnx.helper.make_node("Greater", ["t7", "cut"], ["yes"]))
    model.graph.output[0].name = "yes"
    model.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.BOOL
    network = spikeport.load(saved(model, tmp_path / "net.onnx"))
    assert np.array_equal(network.rule.labels(network(INTEGERS)), 2 * by_hand() + 5 > 8)


def test_data_in_other_units_is_refused_with_the_conversion(run):
    np.save("real.npy", (INTEGERS + 7.0) / 32)
    spikeport.save(spikeport.map(integer_network("net.onnx"), "ideal", INTEGERS), "c.safetensors")
    for given in ("net.onnx", "c.safetensors"):
        outcome = run("predict", given, "real.npy", "-o", "out.csv")
        outcome.refused("np.round(x / 0.03125) - 7, -128, 127")


def test_data_that_the_file_clips_is_warned_of(tmp_path):
    path = quantised_by_onnxruntime(tmp_path, *FORMS["pairs"])
    for scale, warned in ((1, False), (30, True)):
        warnings = spikeport.predict(path, scale * IMAGES).warnings
        assert any("roundings and clips alone" in line for line in warnings) is warned


def test_a_pair_of_seven_bits_as_torch_writes_it_adds_no_level(tmp_path):
    def pair(x, k):
        clip = ("Clip", f"t{k} low high", {})
        return [("QuantizeLinear", f"{x} s z", {}), clip, ("DequantizeLinear", f"t{k + 1} s z", {})]

    nodes = [*pair("x", 0), ("MatMul", "t2 w", {}), ("Relu", "", {}), *pair("t4", 5)]
    integers = {"z": np.uint8(64), "low": np.uint8(0), "high": np.uint8(127)}
    model = graph_of(nodes, (6,), s=np.float32(0.5), w=FIRST / 64, **integers)
    (layer,) = spikeport.load(saved(model, tmp_path / "net.onnx")).layers
    assert (layer.floor, layer.cap) == (0, 31.5)


def test_a_stored_graph_cannot_name_another_file(tmp_path):
    model = onnx.load(integer_network(tmp_path / "net.onnx"))
    onnx.external_data_helper.set_external_data(model.graph.initializer[-1], "weights.bin")
    with pytest.raises(NetworkError, match="refers to another file"):
        QuantisedFile(model.SerializeToString(), (1, 6))
