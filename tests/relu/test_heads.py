"""Heads on the host, and the rule for labels. onnxruntime gives the references."""

import runpy
from itertools import product

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

import spikeport
from spikeport import InputError, SpikeportWarning
from tests.support import exported_host

pytestmark = pytest.mark.filterwarnings("ignore::spikeport.SpikeportWarning")
X = np.random.default_rng(0).normal(size=(160, 5)).astype(np.float32)
QUICK = {"calibration": X[::-1], "cross_check": 0}


def op(kind, inputs, output="y", **attributes):
    ml = kind in ("ZipMap", "ArrayFeatureExtractor", "Binarizer")
    domain = "ai.onnx.ml" if ml else ""
    return helper.make_node(kind, inputs.split(), [output], domain=domain, **attributes)


def write(path, width, *tail, outputs=("y",), opset=17, **constants):
    """A small ReLU network that gives the tensor z, and then the `tail`."""
    random = np.random.default_rng(1)
    a, b = (random.normal(size=shape).astype(np.float32) for shape in ((5, 8), (8, width)))
    constants |= {"a": a, "b": b - b.mean(axis=0), "one": np.float32(1), "cut": np.float32(0.8)}
    body = [op("MatMul", "x a", "h"), op("Relu", "h", "r"), op("MatMul", "r b", "z")]
    graph = helper.make_graph(
        [*body, *tail],
        "net",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 5])],
        [onnx.ValueInfoProto(name=name) for name in outputs],
        [numpy_helper.from_array(np.array(value), name) for name, value in constants.items()],
    )
    versions = [helper.make_opsetid("", opset), helper.make_opsetid("ai.onnx.ml", 1)]
    model = helper.make_model(graph, opset_imports=versions, ir_version=8)
    onnx.save(onnx.shape_inference.infer_shapes(model, data_prop=True), path := path / "net.onnx")
    return path


def theirs(path, name="y"):
    return np.asarray(onnxruntime.InferenceSession(path).run([name], {"x": X})[0])


CUBE = op("Reshape", "z cube", "c")
TAILS = {
    "softmax over the later axes": (11, CUBE, op("Softmax", "c")),
    "softmax over a middle axis": (13, CUBE, op("LogSoftmax", "c", axis=1)),
    "moved": (13, CUBE, op("Softmax", "c", "s"), op("Transpose", "s", perm=[0, 3, 1, 2])),
    "scaled": (13, op("Tanh", "z", "t"), op("Mul", "t cut", "m"), op("Sub", "one m")),
    "clipped logarithm": (
        *(13, op("Sigmoid", "z", "s"), op("Log", "s", "l")),
        op("Clip", "l low cut"),
    ),
    "beside plain values": (
        *(13, op("Sigmoid", "z", "s"), op("Tanh", "h", "t")),
        op("Concat", "s r t", axis=1),
    ),
    "its own shape": (
        *(17, CUBE, op("Shape", "c", "n"), op("Softmax", "z", "s")),
        op("Reshape", "s n"),
    ),
}


@pytest.mark.parametrize("name", TAILS)
def test_a_head_gives_the_files_outputs_also_when_stored(name, tmp_path):
    opset, *tail = TAILS[name]
    path = write(tmp_path, 12, *tail, opset=opset, cube=[-1, 3, 2, 2], low=np.float32(-2))
    spikeport.save(network := spikeport.load(path), tmp_path / "m.safetensors")
    assert spikeport.load(tmp_path / "m.safetensors") == network
    assert network(X) == pytest.approx(theirs(path).reshape(len(X), -1), abs=1e-5)


def test_a_binary_classifier_is_scored_at_its_threshold(tmp_path):
    path = write(tmp_path, 1, op("Sigmoid", "z"))
    odds = theirs(path)[:, 0]
    y = (odds > np.random.default_rng(2).random(len(X))).astype(int)
    deployment = spikeport.map(path, "loihi1", X, steps=4, threshold=0.8, classes="no,yes")
    spikeport.save(deployment, saved := tmp_path / "d.safetensors")
    chip = spikeport.predict(saved, X)
    found = chip.outputs[:, 0]
    assert chip.prediction.tolist() == np.where(found > 0.8, "yes", "no").tolist()
    for cut, flags in ((0.8, {}), (0.3, {"threshold": 0.3})):
        data = (X, np.array(["no", "yes"])[y])
        report = spikeport.validate(saved, data, cross_check=0, **flags)
        assert report.accuracy.analytic == pytest.approx(np.mean((odds > cut) == y))
        assert report.accuracy.deployed == pytest.approx(np.mean((found > cut) == y))
        assert 1 > report.agreement == pytest.approx(np.mean((found > cut) == (odds > cut)))
    pairs = product(found[y == 1], found[y == 0])
    area = np.mean([(yes > no) + (yes == no) / 2 for yes, no in pairs])
    assert report.roc_auc.deployed == pytest.approx(area)
    assert f"{area:.4f} deployed" in str(report)
    assert spikeport.validate(path, (X, odds), **QUICK).task == "regress"


def test_one_plain_output_is_a_classifier_only_for_labels_of_0_and_1():
    network = spikeport.Network.from_layers(
        (np.eye(5), np.zeros(5)), [np.ones((2, 5))], ([[1.0, 0.0]], [0.0])
    )
    x = X.astype(float)
    values = network(x)[:, 0]
    y = values > (cut := float(np.median(values)))
    assert spikeport.validate(network, (x, np.rint(3 * values)), cross_check=0).task == "regress"
    assert spikeport.predict(network, x).prediction == pytest.approx(values)
    with pytest.warns(SpikeportWarning, match="taken as a logit"):
        spikeport.predict(network, (x, y))
    report = spikeport.validate(network, (x, y), profile="ideal", threshold=cut, cross_check=0)
    assert (report.accuracy.deployed, report.roc_auc.analytic) == (1, 1)
    assert report.proof.labels_safe == 1


def test_several_sigmoids_are_multi_label_also_in_an_export(tmp_path, monkeypatch):
    path = write(tmp_path, 3, op("Sigmoid", "z"))
    marks, names = theirs(path) > 0.5, np.array(["a", "b", "c"])
    y = marks.copy()
    y[:40, 1] ^= True
    report = spikeport.validate(path, (X, y), profile="ideal", **QUICK)
    assert (report.accuracy.analytic, report.decision.rule) == (0.75, "multi-label")
    wanted = [";".join(names[row]) for row in marks]
    assert spikeport.predict(path, X, classes=names).prediction.tolist() == wanted
    spikeport.export(spikeport.map(path, "ideal", X, classes=names), "nest", tmp_path / "out")
    host = exported_host(tmp_path / "out", monkeypatch)
    assert host["predictions"](host["HEAD"](np.where(marks, 0.1, -0.1))).tolist() == wanted


def test_each_position_has_a_label(tmp_path):
    path = write(tmp_path, 12, CUBE, op("ArgMax", "c", axis=1), cube=[-1, 3, 2, 2])
    y = theirs(path)
    y[:, 0, 0, 0] = (y[:, 0, 0, 0] + 1) % 3
    assert spikeport.validate(path, (X, y), profile="ideal", **QUICK).accuracy.analytic == 0.75


def test_the_labels_of_scikit_learn_are_the_files_own(tmp_path):
    tail = (
        *(op("Sigmoid", "z", "s"), op("Sub", "one s", "n"), op("Concat", "n s", "p", axis=1)),
        *(op("ArgMax", "p", "k", axis=1), op("ArrayFeatureExtractor", "names k", "e")),
        *(op("Reshape", "e flat"), op("ZipMap", "p", "odds", classlabels_int64s=[7, 3])),
    )
    path = write(tmp_path, 1, *tail, outputs=("y", "odds"), names=[7, 3], flat=[-1])
    labels = theirs(path)
    with pytest.raises(InputError, match="in another order"):
        spikeport.load(path, classes="3,7")
    assert spikeport.predict(path, X).prediction.tolist() == labels.astype(str).tolist()
    report = spikeport.validate(path, (X, labels), profile="ideal", **QUICK)
    assert (report.accuracy.analytic, report.roc_auc.analytic) == (1, 1)


def test_a_comparison_in_the_file_is_the_threshold(tmp_path):
    path = write(tmp_path, 1, op("Sigmoid", "z", "s"), op("Greater", "s cut"))
    assert spikeport.predict(path, X).prediction.tolist() == theirs(path)[:, 0].tolist()


def test_thresholds_are_broadcast_as_in_the_file(tmp_path):
    tail = op("Reshape", "z rows", "c"), op("Greater", "c cuts")
    path = write(tmp_path, 4, *tail, rows=[-1, 2, 2], cuts=np.float32([[-1], [2]]))
    network = spikeport.load(path)
    assert np.array_equal(network.rule.labels(network(X)), theirs(path).reshape(-1, 4))


def test_one_of_several_outputs_is_chosen(run, tmp_path):
    path = write(tmp_path, 3, op("Softmax", "z"), outputs=("y", "r"))
    np.save("x.npy", X)
    run("predict", path, "x.npy", "-o", "p.csv").refused("2 outputs", "y", "--output-name")
    found = run("predict", path, "x.npy", "--output-name", "r", "-o", "p.csv", "--json").json
    assert np.array(found["outputs"]) == pytest.approx(theirs(path, "r"), abs=1e-5)
    (tmp_path / "names.txt").write_text("a, b\nc\nd\n")
    found = run("inspect", path, "--output-name", "y", "--classes", "names.txt", "--json").json
    assert (found["head"], found["class_names"]) == (["softmax"], ["a, b", "c", "d"])
    for flags, words in (
        ({"output_name": "w"}, "no output or other tensor named 'w'"),
        ({"output_name": "y", "classes": "a,b,A"}, "needs 3 different"),
        ({"output_name": "y", "threshold": 0.5}, "largest of 3"),
    ):
        with pytest.raises(InputError, match=words):
            spikeport.load(path, **flags)


def test_an_argmax_across_the_samples_is_refused(tmp_path):
    path = write(tmp_path, 3, op("ArgMax", "z"))
    with pytest.raises(InputError, match=r"along axis 0.*--output-name z"):
        spikeport.load(path)
    assert spikeport.load(path, output_name="z").n_outputs == 3


def test_a_last_silu_is_a_smooth_activation_and_no_head(tmp_path):
    with pytest.raises(InputError, match="smooth"):
        spikeport.load(write(tmp_path, 3, op("Sigmoid", "z", "s"), op("Mul", "z s")))


def test_a_sum_of_heads_is_refused(tmp_path):
    tail = (op("Sigmoid", "z", "s"), op("Tanh", "z", "t"), op("Add", "s t"))
    with pytest.raises(InputError, match="summed"):
        spikeport.load(write(tmp_path, 3, *tail))


ARGMAX = op("ArgMax", "z", "k", axis=1, keepdims=0)
STEPS = op("QuantizeLinear", "z step naught", "q"), op("DequantizeLinear", "q step naught", "s")
CONSTANTS = {
    "step": np.float32(0.8),
    "naught": np.int8(0),
    "twice": [0, 0, 1, 1],
    "mixed": [7, 3, 7, -1],
    "words": ["b", "a", "b", "c"],
    "cube": [-1, 2, 2],
    "two": [2],
    "five": 5,
    "nine": 9,
}
LABELS = {
    "a table with repeats": (4, ARGMAX, op("Gather", "twice k")),
    "a table of other numbers": (4, ARGMAX, op("Gather", "mixed k")),
    "a table of words": (4, ARGMAX, op("Gather", "words k")),
    "counted from 5": (4, ARGMAX, op("Add", "k five")),
    "one against the rest": (7, ARGMAX, op("Equal", "k five")),
    "a table at each position": (
        *(4, op("Reshape", "z cube", "c"), op("ArgMax", "c", "k", axis=1)),
        op("Gather", "mixed k"),
    ),
    "the last of equals": (4, *STEPS, op("ArgMax", "s", axis=1, select_last_index=1)),
    **{
        f"{kind} of {operands}": (1, *STEPS, op(kind, operands))
        for kind in ("Greater", "GreaterOrEqual", "Less", "LessOrEqual")
        for operands in ("s cut", "cut s")
    },
    "several below": (3, *STEPS, op("Less", "s cut")),
    "a choice": (1, op("Greater", "z cut", "g"), op("Where", "g five nine")),
}


@pytest.mark.parametrize("name", LABELS)
def test_a_files_own_labels_are_ours_also_when_stored(name, tmp_path):
    path = write(tmp_path, *LABELS[name], **CONSTANTS)
    spikeport.save(spikeport.load(path), saved := tmp_path / "m.safetensors")
    network, wanted = spikeport.load(saved), theirs(path)
    found = network.rule.labels(network(X))
    found = np.array(network.class_names)[found] if network.class_names else found
    wanted = wanted.astype(int) if wanted.dtype == bool else wanted
    assert len(np.unique(wanted)) > 1
    assert found.astype(str).ravel().tolist() == wanted.astype(str).ravel().tolist()


def test_outputs_of_one_class_are_scored_and_exported_together(tmp_path):
    path = write(tmp_path, *LABELS["a table with repeats"], **CONSTANTS)
    deployment = spikeport.map(path, "ideal", X)
    report = spikeport.validate(deployment, (X, theirs(path)), cross_check=0)
    assert (report.accuracy.analytic, report.roc_auc.analytic) == (1, 1)
    spikeport.export(deployment, "nest", tmp_path / "out")
    head = runpy.run_path(str(tmp_path / "out/head.py"))["Head"]
    stored = head.from_json(str(np.load(tmp_path / "out/parameters.npz")["head"]))
    assert stored.rule(4).predictions(np.eye(4), []).tolist() == [0, 0, 1, 1]


def test_labels_that_we_would_misread_are_refused(tmp_path):
    with pytest.raises(InputError, match="its labels differs from onnxruntime"):
        spikeport.load(write(tmp_path, 4, ARGMAX, op("Cast", "k", to=TensorProto.BOOL)))


def test_the_best_of_a_ranking_is_the_label(tmp_path):
    tail = op("Reshape", "z cube", "c"), helper.make_node("TopK", ["c", "two"], ["v", "y"], axis=1)
    network = spikeport.load(path := write(tmp_path, 6, *tail, cube=[-1, 3, 2], two=[2]))
    assert np.array_equal(network.rule.labels(network(X)), theirs(path)[:, 0])


@pytest.mark.parametrize(
    "tail", [(2, op("LogSoftmax", "z")), (1, op("Sigmoid", "z", "s"), op("Log", "s"))]
)
def test_the_threshold_of_a_log_probability_is_a_probability(tail, tmp_path):
    wanted = np.exp(theirs(path := write(tmp_path, *tail))[:, -1]) > 0.3
    for threshold in (0.3, np.log(0.3)):
        assert np.array_equal(spikeport.predict(path, X, threshold=threshold).prediction, wanted)
    with pytest.raises(InputError, match="give 0 to 1"):
        spikeport.load(path, threshold=2)


def test_one_of_two_logits_has_no_threshold(tmp_path):
    with pytest.raises(InputError, match="needs a probability"):
        spikeport.load(write(tmp_path, 2, op("ArgMax", "z", axis=1)), threshold=0.3)


@pytest.mark.parametrize(
    "tail", [[op("HardSigmoid", "z")], [op("Clip", "z zero cut", "c"), op("Div", "c cut")]]
)
def test_an_output_from_0_to_1_says_yes_above_a_half(tail, tmp_path):
    path = write(tmp_path, 1, *tail, zero=np.float32(0))
    wanted = theirs(path)[:, 0] > 0.5
    assert np.array_equal(spikeport.predict(path, X, task="classify").prediction, wanted)


def test_sigmoids_compete_if_each_sample_has_one_class(tmp_path):
    odds = theirs(path := write(tmp_path, 3, op("Sigmoid", "z")))
    best = odds.argmax(axis=1)
    deployment = spikeport.map(path, "ideal", (X, best))
    assert np.array_equal(spikeport.predict(deployment, X).prediction, best)
    report = spikeport.validate(path, (X, np.eye(3)[best]), profile="ideal", **QUICK)
    assert (report.accuracy.analytic, report.decision.rule) == (1, "largest output")
    marks = spikeport.validate(deployment, (X, odds > 0.5), cross_check=0)
    assert (marks.accuracy.analytic, marks.decision.rule) == (1, "multi-label")
    stated = spikeport.validate(deployment, (X, np.eye(3)[best]), threshold=0.5, cross_check=0)
    assert stated.accuracy.analytic == np.mean((odds > 0.5).sum(axis=1) == 1)
