"""What `validate` returns."""

from spikeport.results import findings, tables, wording
from spikeport.results.measurements import Measurements
from spikeport.results.terminal import lines, paragraph, table


class Report(Measurements):
    """How far a deployment's spikes and answers are from its model's, and what they cost."""

    def __str__(self) -> str:
        facts = wording.main_lines(self)
        if proof := self.proof:
            asked = proof.weight_tolerance or proof.input_radius
            facts += list(findings.proof_lines(proof))[: None if asked else 1]
        facts += [("Proven", f"nothing: {self.no_proof}")] if self.no_proof else []
        opening = map(paragraph, (self.verdict, findings.GLOSSARY))
        parts = [*opening, wording.headline(self), lines(facts)]
        if len(self.levels) > 1 or self.levels[0].name:
            parts.append(table(tables.levels(self)))
        if self.budget:
            parts += [table(tables.budget(self.budget)), lines(findings.budget_lines(self.budget))]
        return "\n\n".join(parts)
