"""ReLU networks to test on."""

import numpy as np
import torch
from onnx import helper, numpy_helper
from torch import nn
from torch.nn import functional

SHAPE = (2, 8, 7)


class Composed(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def images(count, seed=0):
    return np.random.default_rng(seed).random((count, *SHAPE), np.float32)


def outputs_of(module, x):
    return module(torch.tensor(x)).detach().numpy().reshape(len(x), -1)


def batch_norm(channels):
    layer = nn.BatchNorm2d(channels)
    for values in (layer.weight.data, layer.running_var):
        values.uniform_(0.5, 1.5)
    for values in (layer.bias.data, layer.running_mean):
        values.normal_(0, 0.1)
    return layer


def small_cnn(width=4):
    """A convolution, a max-pool, a residual block and a dense layer."""

    def forward(x, first, norm, inner, dropout, dense, last):
        x = functional.max_pool2d(norm(first(2 * x - 1)).relu(), 2)
        x = (x + inner(x)).relu()
        return last(dense(dropout(x.view(x.size(0), -1))).relu())

    torch.manual_seed(0)
    layers = [nn.Conv2d(2, width, 3), batch_norm(width), nn.Conv2d(width, width, 3, padding=1)]
    layers += [nn.Dropout(), nn.Linear(width * 6, 12), nn.Linear(12, 3, bias=False)]
    return Composed(forward, *layers).eval()


def random_module(seed):
    """Four random blocks, each of which keeps four channels, and a head."""
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    def convolution(channels=4, stride=1):
        kernel, dilation = pick(1, 3), pick(1, 2)
        return nn.Conv2d(4, channels, kernel, stride, kernel // 2 * dilation, dilation, pick(1, 2))

    def padded_shortcut(x, a):
        return (a(x) + functional.pad(x[:, 1:3, ::2, ::2], (0, 0, 0, 0, 1, 1))).relu()

    blocks = [
        lambda: nn.Sequential(convolution(stride=pick(1, 2)), batch_norm(4), nn.ReLU()),
        lambda: Composed(lambda x, a: functional.relu6(20 * a(x)), convolution()),
        lambda: Composed(lambda x, a, b: (x + b(a(x).relu())).relu(), convolution(), convolution()),
        lambda: Composed(lambda x, a: torch.cat([a(x).relu(), x[:, :2]], 1), convolution(2)),
        lambda: Composed(padded_shortcut, convolution(stride=2)),
        lambda: Composed(lambda x, a: a(x.transpose(2, 3)).relu(), convolution()),
        lambda: nn.Sequential(convolution(), nn.ReLU(), nn.MaxPool2d(3, pick(1, 2), 1)),
        lambda: nn.AvgPool2d(3, pick(1, 2), 1, count_include_pad=pick(True, False)),
        lambda: nn.Sequential(nn.Dropout(), batch_norm(4)),
    ]
    head = pick([nn.AdaptiveAvgPool2d(1)], [convolution(), nn.ReLU(), nn.AdaptiveMaxPool2d(1)])
    start, middle = [nn.Conv2d(2, 4, 2), nn.ReLU()], [pick(*blocks)() for _ in range(4)]
    return nn.Sequential(*start, *middle, *head, nn.Flatten(), nn.Linear(4, 3))


def random_front(seed):
    """Two random branches from the features, joined along an axis that is then convolved."""
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)

    def pool(x):
        return functional.max_pool2d(x, 2, 1)

    def pad(x, ends):
        return functional.pad(x, ends * 2)

    branches = [
        lambda x, a: x,
        lambda x, a: a(x).relu(),
        lambda x, a: functional.relu6(5 * a(x)),
        lambda x, a: pad(pool(x), (0, 1)),
        lambda x, a: pool(pad(pool(x), (1, 1))).relu(),
        lambda x, a: pool(pad(a(x).relu(), (1, 0))),
    ]
    chosen = [branches[seed % len(branches)], branches[random.integers(len(branches))]]
    axis = int(random.integers(2, 4))

    def forward(x, last, *own):
        joined = torch.cat([branch(x, a) for branch, a in zip(chosen, own, strict=True)], axis)
        return last(joined).relu()

    return Composed(forward, nn.Conv2d(2, 3, 3), *(nn.Conv2d(2, 2, 3, padding=1) for _ in chosen))


def graph_of(nodes, shape, opset=17, **arrays):
    """Node k is (operator, inputs, attributes) and gives `tk`. No inputs means the last tensor."""
    nodes = [
        helper.make_node(operator, names.split() or [f"t{k - 1}"], [f"t{k}"], **attributes)
        for k, (operator, names, attributes) in enumerate(nodes)
    ]
    tensors = [
        numpy_helper.from_array(np.asarray(a, np.float32 if a.dtype == float else None), name)
        for name, a in arrays.items()
    ]
    x = helper.make_tensor_value_info("x", 1, (1, *shape))
    y = helper.make_tensor_value_info(nodes[-1].output[0], 1, [None] * (1 + len(shape)))
    graph, opsets = (
        helper.make_graph(nodes, "net", [x], [y], tensors),
        [helper.make_opsetid("", opset)],
    )
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)
