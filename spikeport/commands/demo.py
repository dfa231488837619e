"""`spikeport demo`."""

import io
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Unpack

from snn_models import Network
from spikeport.access import PathLike, check_writable, write, write_npz
from spikeport.commands.compare import compare
from spikeport.commands.declaring import declared
from spikeport.commands.keywords import ReportFolder, SeedKeywords
from spikeport.commands.load import load
from spikeport.commands.save import save
from spikeport.commands.train import train
from spikeport.commands.validate import validate
from spikeport.data.generated import shapes
from spikeport.data.loading import load_data
from spikeport.results.comparison import Comparison
from spikeport.results.report import Report
from spikeport.results.terminal import Printed, blocks, paragraph

_NO_SNNTORCH = "This part needs snnTorch. To see it, run pip install snntorch, and the demo again."


@dataclass(frozen=True)
class Demo(Printed):
    """What `demo` trained and measured."""

    network: Network
    """The affine spiking network."""
    report: Report
    """Its report."""
    comparison: Comparison
    """Its comparison on all chips."""
    cnn_report: Report
    """The report on a convolutional ReLU network."""
    rnn_report: Report
    """The report on a recurrent spike-train network from a NIR file."""
    snn_report: Report | None
    """The report on a spiking module of snnTorch, if that is installed."""

    def text(self, verbose: bool = False) -> str:
        def shown(report: Report) -> str:
            return report.text(verbose) if verbose else paragraph(report.verdict)

        parts = ("An affine spiking network:", shown(self.report), self.comparison.text(verbose))
        cnn = ("A convolutional ReLU network:", shown(self.cnn_report))
        module = shown(self.snn_report) if self.snn_report else _NO_SNNTORCH
        rnn = ("A recurrent spike-train network, from a NIR file:", shown(self.rnn_report))
        return blocks(*parts, *cnn, "A spiking module of snnTorch:", module, *rnn)


@declared
def demo(out: ReportFolder = None, **keywords: Unpack[SeedKeywords]) -> Demo:
    """Train and validate one small network of each kind, and compare the chips on the first.

        print(spikeport.demo("demo-output"))

    Nothing is downloaded. `out` gets the models and their reports, to try other functions on.
    Where snnTorch is installed, one of its modules is validated too.
    """
    seed = keywords["seed"]
    if out is not None:
        check_writable(out, folder=True)
    data = load_data("yin-yang")
    network = train(data, inputs=16, hidden=[30], seed=seed)
    if out is not None:
        save(network, Path(out) / "model.safetensors")
    report = validate(network, data, profile="lif", seed=seed, out=out)
    comparison = compare(network, data, seed=seed, out=out)
    others = _converted(out, seed), _recurrent(out, seed), _module(out, seed)
    return Demo(network, report, comparison, *others)


def _converted(out: PathLike | None, seed: int) -> Report:
    from spikeport.readers.onnx.reading import onnx_bytes
    from spikeport.training.small_cnn import trained_cnn

    data = load_data("shapes")
    assert data.train is not None
    module = trained_cnn(data.train, seed)
    if out is not None:
        write(Path(out) / "cnn.onnx", onnx_bytes(module, data.train.x.shape[1:]))
        out = Path(out) / "cnn"
    return validate(module, data, profile="loihi1", steps=16, seed=seed, out=out)


def _module(out: PathLike | None, seed: int) -> Report | None:
    if not find_spec("snntorch"):
        return None
    from spikeport.training.small_snn import trained_snn

    data = load_data("shapes")
    assert data.train is not None
    model = load(trained_snn(data.train, seed), example=data.train.x[:8])
    if out is not None:
        save(model, Path(out) / "snn.safetensors")
        out = Path(out) / "snn"
    return validate(model, data, profile="loihi1", seed=seed, out=out)


def _recurrent(out: PathLike | None, seed: int) -> Report:
    import nir

    from spikeport.training.small_rnn import DT_S, as_spikes, trained_rnn

    (x, y), (x_train, y_train) = shapes("test"), shapes("train")
    data = {"x": as_spikes(x), "y": y, "x_train": as_spikes(x_train), "y_train": y_train}
    graph: Any = trained_rnn(data["x_train"], y_train, seed)
    if out is not None:
        nir.write(file := io.BytesIO(), graph)
        write(graph := Path(out) / "rnn.nir", file.getvalue())
        write_npz(Path(out) / "rows.npz", data)
        out = Path(out) / "rnn"
    flags: Any = {"framework": "nir", "dt": DT_S, "reset": "zero"}
    return validate(graph, data, **flags, profile="loihi1", seed=seed, out=out)
