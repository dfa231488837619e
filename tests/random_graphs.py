"""Seeded random ONNX graphs, made of blocks that each take and give four channels of an image."""

import re

import numpy as np
import onnx
from onnx import numpy_helper

SHAPE = (4, 5, 4)
# `x` goes in and `y` comes out. Names in capitals are random constants, of the shapes below.
BLOCKS = [
    "y = LeakyRelu <alpha = 0.2> (x)",
    "y = PRelu (x, CHANNELS)",
    "y = Clip (x, low, high)",
    "y = Clip (x, , high)",
    "y = HardSigmoid <alpha = 0.7> (x)",
    "y = Abs (x)",
    "y = Shrink <lambd = 0.3, bias = 0.3> (x)",
    "y = Max (x, CHANNELS)",
    "a = Sub (CHANNELS, high) b = Max (x, a) y = Min (b, CHANNELS)",
    "a = Mul (x, high) y = Max (x, a)",
    "a = Conv <pads = [1, 1, 1, 1]> (x, KERNEL) y = Min (x, a)",
    "a = Greater (x, zero) b = Mul (x, CHANNELS) y = Where (a, x, b)",
    "a = LessOrEqual (x, low) y = Where (a, low, x)",
    "a = Conv <pads = [1, 1, 1, 1]> (x, KERNEL) b = Less (x, a) y = Where (b, x, a)",
    "a = ReduceMin <axes = [1]> (x) y = Sub (x, a)",
    "a = Greater (x, zero) b = Cast <to = 1> (a) y = Mul (b, x)",
    "a = Neg (x) b = Relu (a) c = Mul (b, CHANNELS) d = Relu (x) y = Add (d, c)",
    "a = Mul (x, CHANNELS) b = Add (a, low) c = Relu (b) y = Min (c, high)",
    "y = MaxPool <kernel_shape = [2, 2], pads = [0, 1, 1, 0]> (x)",
    "a = PRelu (x, POSITIVE) y = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (a)",
    "a = Relu (x) b = BatchNormalization (a, SIGNED, SIGNED, SIGNED, variances) "
    "y = MaxPool <kernel_shape = [2, 1], pads = [1, 0, 0, 0]> (b)",
    "a = Pad (x, pads, lowest) b = MaxPool <kernel_shape = [2, 2]> (a) "
    "c = BatchNormalization (b, SIGNED, SIGNED, SIGNED, variances) y = Relu (c)",
    'a = Resize <mode = "nearest"> (x, , twice) y = Conv <strides = [2, 2]> (a, SMALL)',
    'a = Resize <mode = "linear"> (x, , twice) b = Relu (a) '
    'y = Resize <mode = "cubic", coordinate_transformation_mode = "align_corners"> (b, , , size)',
    "a = ConvTranspose <strides = [2, 2], pads = [1, 1, 0, 0], group = 2> (x, GROUPED) "
    "b = Relu (a) y = AveragePool <kernel_shape = [2, 2], strides = [2, 2]> (b)",
    "a = DepthToSpace <blocksize = 2> (x) b = Abs (a) y = SpaceToDepth <blocksize = 2> (b)",
    "a = Flatten (x) b = ai.onnx.ml.Scaler <offset = [0.2], scale = [-1.5]> (a) "
    "y = Reshape (b, size)",
    "y = local.Bent (x)",
    "a = Squeeze (x) b = Relu (a) c = Transpose <perm = [2, 1, 0]> (b) y = Reshape (c, size)",
]
_RANDOM = {"CHANNELS": (4, 1, 1), "POSITIVE": (4, 1, 1), "SIGNED": (4,), "KERNEL": (4, 4, 3, 3)}
_RANDOM |= {"SMALL": (4, 4, 2, 2), "GROUPED": (4, 2, 3, 3), "DENSE": (80, 3)}
_FILE = """
<ir_version: 9, opset_import: ["" : 17, "ai.onnx.ml" : 1, "local" : 1]>
net (float[1, 4, 5, 4] features) => (float[1, 3] scores)
<float zero = {0}, float low = {-0.4}, float high = {0.6}, float lowest = {-inf},
 float[4] twice = {1, 1, 2, 2}, float[4] variances = {1, 2, 0.5, 1}, int64[4] size = {1, 4, 5, 4},
 int64[8] pads = {0, 0, 0, 0, 0, 0, 1, 1}> { NODES }
<domain: "local", opset_import: ["" : 17]>
Bent <slope: float = 0.3> (p) => (q) { q = LeakyRelu <alpha: float = @slope> (p) }
"""


def random_graph(seed):
    """Three blocks, some behind a convolution. Every block is the middle one for some seed."""
    random, mixing = np.random.default_rng(seed), "y = Conv <pads = [1, 1, 1, 1]> (x, KERNEL)"
    first, last = random.integers(len(BLOCKS), size=2)
    blocks = [BLOCKS[first], mixing, BLOCKS[seed % len(BLOCKS)]]
    blocks += [mixing] * int(random.integers(2)) + [BLOCKS[last]]
    blocks.append("a = Flatten (x) y = MatMul (a, DENSE)")
    ends, nodes = ["features", *(f"t{k}" for k in range(len(blocks) - 1)), "scores"], []
    for k, block in enumerate(blocks):
        block = re.sub(rf"\b([a-d]|{'|'.join(_RANDOM)})\b", rf"\1_{k}", block)
        nodes.append(re.sub(r"\by\b", ends[k + 1], re.sub(r"\bx\b", ends[k], block)))
    model = onnx.parser.parse_model(_FILE.replace("NODES", text := "\n".join(nodes)))
    for name in sorted(set(re.findall(r"[A-Z]{5,}_\d", text))):
        values = random.normal(size=_RANDOM[name[:-2]]).astype(np.float32)
        values = np.abs(values) if name.startswith("POSITIVE") else values
        values /= np.sqrt(values[0].size)
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    for tensor in [t for t in model.graph.initializer if t.name not in text]:
        model.graph.initializer.remove(tensor)
    return model
