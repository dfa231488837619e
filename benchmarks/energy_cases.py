"""Our energy estimates against the two published measurements that come closest."""

from dataclasses import replace

import numpy as np

import spikeport
from benchmarks.common import header, parser, row
from spikeport.validation.energy import event_parts, known_sum
from spikeport.validation.events import Events

# biphasic/Quartz-on-Loihi@a56d551, CNN/mnist-EDP-plot.ipynb: steps an image, µs a step, and the
# cores' dynamic power in mW. Its layers hold 5,410 neurons; its synaptic events are not given.
QUARTZ = [
    (51, 96.0, 6.89),
    (91, 53.9, 9.29),
    (171, 28.8, 17.41),
    (331, 17.4, 24.14),
    (651, 13.3, 33.5),
]
QUARTZ_NEURONS = 5410
# Cramer et al. 2022, as quoted in electronicvisions/brainscales2-demos@11e31d8.
CRAMER_JOULES = 2.4e-6


def main() -> None:
    parser(__doc__).parse_args()
    one = (np.eye(1), None)
    network = spikeport.Network.from_layers(one, [np.ones((1, 1))], one)
    x = np.linspace(0, 1, 200)[:, None]
    loihi = spikeport.map(network, "loihi1", x, plain=True)
    header("Case", "Measured (µJ)", "Ours (µJ)", "Gap")
    for steps, step_us, power_mw in QUARTZ:
        idle = Events(QUARTZ_NEURONS, 0, QUARTZ_NEURONS * steps, 0, None, None, 0, 0)
        busy = replace(idle, active_updates=idle.neuron_updates)
        low, high = (1e6 * (known_sum(event_parts(loihi, own)) or 0) for own in (idle, busy))
        measured = steps * step_us * power_mw / 1e3
        gap = f"{low / measured - 1:+.0%} to {high / measured - 1:+.0%}"
        row(
            [
                f"Quartz on Loihi 1, {steps} steps",
                f"{measured:.0f}",
                f"{low:.0f} to {high:.0f}",
                gap,
            ]
        )
    ours = spikeport.validate(network, x, profile="brainscales2", chips=2).energy.joules or 0
    cells = [f"{1e6 * joules:.1f}" for joules in (CRAMER_JOULES, ours)]
    row(["Cramer et al. on BrainScaleS-2", *cells, f"{ours / CRAMER_JOULES - 1:+.0%}"])


if __name__ == "__main__":
    main()
