"""The proven bounds: a long search for a spike outside them, what they prove, and their cost."""

import itertools

import numpy as np

import spikeport
from benchmarks.common import FASHION, best_seconds, header, parser, row
from spikeport.data.loading import load_data
from spikeport.results.wording import number, percent
from tests.corners import beyond_the_mapper, random_profile, trial
from tests.support import PROFILES

SPIKES, RANDOM_PROFILES = 10_000_000, 5000
CASES = [("ideal", 0.01), ("lif", 0.01), ("loihi1", 0), ("loihi1-lava", 0), ("brainscales2", 0)]


def search() -> None:
    totals = np.zeros(3, int)
    for seed in itertools.count(100):  # the tests use the seeds below
        totals += sum(trial(profile, seed, 1000) for profile in PROFILES)
        if totals[0] >= SPIKES:
            break
    trials = (trial(random_profile(s), s, 100, beyond_the_mapper) for s in range(RANDOM_PROFILES))
    header("Profiles", "Spikes", "With two finite bounds", "Bounds broken")
    for name, counts in (("Built-in", totals), (f"{RANDOM_PROFILES:,} random", sum(trials))):
        row([name, *(f"{count:,}" for count in counts)])


def main() -> None:
    given = parser(__doc__).parse_args()
    network, data = spikeport.load(given.models / FASHION), load_data(given.fashion)
    x = data.test.rows()
    analytic = best_seconds(lambda: network(x), 5)
    header("Profile", "Weights", "Labels safe", "Mean width", "Proposition 14", "Analytic passes")
    for profile, share in CASES:
        deployment = spikeport.map(network, profile, data)
        proof = spikeport.validate(deployment, data, weight_tolerance=share, cross_check=0).proof
        seconds = best_seconds(lambda: spikeport.enclose(deployment, x, weight_tolerance=share), 5)  # noqa: B023
        widths = map(number, (proof.width_mean, proof.paper.proposition_14_windows))
        cost = f"{seconds / analytic:.1f}"
        row([f"`{profile}`", f"±{share:.0%}", percent(proof.labels_safe), *widths, cost])
    print()
    search()


if __name__ == "__main__":
    main()
