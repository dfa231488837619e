"""Networks that others have published, fetched once from a fixed commit and checked by hash."""

from pathlib import Path

import pooch
import torch
from torch import nn

from spikeport.data.downloads import cache_folder
from spikeport.errors import InputError, first_line

LENET_URL = (
    "https://raw.githubusercontent.com/biphasic/Quartz-on-Loihi/"
    "a56d55187a5ce4b7e2eda5146cf0ac4ab75262c3/CNN/models/mnist-convnet.pth"
)
LENET_SHA256 = "5f053aaebb16eb21aa4518f206e52bbaa42457018ead075309f171b5532bc8ac"


def fetched(url: str, sha256: str) -> Path:
    name, folder = url.rpartition("/")[2], cache_folder()
    try:
        return Path(pooch.retrieve(url, f"sha256:{sha256}", name, folder))
    except (OSError, ValueError) as error:  # the second is pooch's error for another hash
        raise InputError(
            f"{name} could not be downloaded ({first_line(error)[:80]}). Get it from {url} and "
            f"put it in {folder}."
        ) from None


def write_lenet(path: Path) -> Path:
    """The LeNet that Lenz, Orchard and Sheik publish with Quartz, as an ONNX file."""
    layers = {
        "conv1": nn.Conv2d(1, 6, 5),
        "conv2": nn.Conv2d(6, 12, 5),
        "conv3": nn.Conv2d(12, 120, 4),
        "fc1": nn.Linear(120, 10),
    }
    weights = torch.load(fetched(LENET_URL, LENET_SHA256), map_location="cpu", weights_only=True)
    nn.ModuleDict(layers).load_state_dict(weights)
    module = nn.Sequential(
        *(layers["conv1"], nn.ReLU(), nn.MaxPool2d(2)),
        *(layers["conv2"], nn.ReLU(), nn.MaxPool2d(2)),
        *(layers["conv3"], nn.ReLU(), nn.Flatten(), layers["fc1"]),
    )
    torch.onnx.export(module.eval(), (torch.zeros(1, 1, 28, 28),), path, dynamo=False)
    return path
