"""The error budget, the proof and the provenance, in words."""

from collections.abc import Iterator

from spikeport.results.measurements import Budget, Measurements, Proof
from spikeport.results.wording import Line, number, percent

GLOSSARY = (
    '"Analytic" is what the model itself computes, and "deployed" what the chip does. "Agreement" '
    'is the share of samples that get the same label from both. The "window" is the time that the '
    'chip allows for the spikes, and "deviation" is how far a spike moves, as a share of it.'
)


def proven(proof: Proof) -> str:
    if proof.spikes_outside:
        return "nothing: spikes lie outside the bounds"
    parts = (
        []
        if proof.labels_safe is None
        else [f"{percent(proof.labels_safe)} of the labels are safe"]
    )
    parts.append(f"outputs lie within intervals of at most {number(proof.output_width_max)}")
    if proof.width_max is None:
        parts = ["nothing about when the output neurons fire", *parts]
    return f"{', '.join(parts)}, for {_covered(proof)}"


def _covered(proof: Proof) -> str:
    chips = "the deployed chip" if proof.sigmas is None else f"faults up to {proof.sigmas:g} σ"
    parts = [chips]
    parts += [f"weights ±{100 * proof.weight_tolerance:g} %"] if proof.weight_tolerance else []
    parts += [f"inputs ±{proof.input_radius:g}"] if proof.input_radius else []
    return " and ".join(parts)


def proof_lines(proof: Proof) -> Iterator[Line]:
    yield "Proven", proven(proof)
    bounded = f"{percent(proof.spikes_bounded)} of output spikes are bounded on both sides"
    if proof.width_max is not None:
        widths = f"{number(proof.width_mean)} windows on average, {number(proof.width_max)} at most"
        bounded += f", within {widths}"
    yield "Spikes", bounded
    yield from (("Not proven", gap) for gap in proof.gaps)


def budget_lines(budget: Budget) -> Iterator[Line]:
    if budget.first_level is not None:
        named = "; ".join(
            f"{neuron.neuron} (level {neuron.level}, {100 * neuron.share:.0f} %)"
            for neuron in budget.neurons
        )
        yield "Where", f"it first shows in level {budget.first_level}; neurons {named}"
    yield "Advice", budget.advice


def provenance_lines(report: Measurements) -> Iterator[Line]:
    origin = report.provenance
    if origin.command:
        yield "Command", origin.command
    yield "Seed", str(report.seed)
    yield "Versions", ", ".join(f"{name} {version}" for name, version in origin.versions.items())
    yield "Network's SHA-256", origin.network_sha256
    yield "Samples' SHA-256", origin.samples_sha256
    yield from (("File", f"{path}: {digest}") for path, digest in origin.files.items())
