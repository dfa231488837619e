"""What is proven, and for which chips."""

from collections.abc import Iterator

from spikeport.results.records.checks import Proof
from spikeport.results.wording import Line, number, percent


def proof_lines(proof: Proof) -> Iterator[Line]:
    yield "Proven", _proven(proof)
    bounded = f"{percent(proof.spikes_bounded)} of output spikes are bounded on both sides"
    if proof.width_max is not None:
        widths = f"{number(proof.width_mean)} windows on average, {number(proof.width_max)} at most"
        bounded += f", within {widths}"
    yield "Spikes", bounded
    yield from (("Not proven", gap) for gap in proof.gaps)


def _proven(proof: Proof) -> str:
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
