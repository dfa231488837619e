"""Brian2 at 1,000 steps against the native engine, with and without time stamps."""

import numpy as np

import spikeport
from benchmarks.common import header, parser, row, with_delays


def main() -> None:
    network = spikeport.load(parser(__doc__).parse_args().models / "yin-yang-40-60-60-60.npz")
    deployment = spikeport.map(with_delays(network), "lif", "yin-yang")
    x = spikeport.yin_yang("test")[0][:200]
    exact = spikeport.simulate(deployment, x).times
    header("Engine", "Largest", "RMS")
    for engine in ("brian2-grid", "brian2"):
        errors = (
            spikeport.simulate(deployment, x, engine=engine).times - exact
        ) / deployment.window
        row([f"`{engine}`", f"{np.abs(errors).max():.1e}", f"{np.sqrt(np.mean(errors**2)):.1e}"])


if __name__ == "__main__":
    main()
