"""Re-checks a claim about every input from its own evidence: its proofs, or its counterexample."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from fairlogic.certificate.comparison import Comparison
from fairlogic.certificate.evidence import breaks, parsed_example, stored_proof
from fairlogic.certificate.sections.section import Audit
from fairlogic.evaluation.dependence import on_real_rows, with_revealing_values
from fairlogic.evaluation.over_inputs import Inputs, about_every_input
from fairlogic.evaluation.proving import prover_for
from fairlogic.evaluation.referee import UNFINISHED
from fairlogic.language import syntax as sx
from fairlogic.language.lines import Line
from fairlogic.measures.findings import Finding
from fairlogic.predictors.ensembles.neutral import Unreadable
from fairlogic.proofs.split_trees import Rejected


def confirmed_claim(line: Line, index: int, audit: Audit, comparison: Comparison) -> Finding:
    """The finding that the evidence for a claim about every input amounts to."""
    loaded = audit.loaded
    stated = audit.document["requirements"][index]
    path = f"requirements[{index}]"
    measure = line.measures[0]
    assert isinstance(measure, sx.Measure)
    claim = on_real_rows(measure.of, loaded)
    inputs = Inputs(line, loaded)
    domains = [inputs.space.domain.formulas()]
    example = stated["counterexample"]
    if example and not breaks(example, claim, loaded):
        comparison.refute(path, "the model does not repeat its counterexample")
    if stated["basis"] == "proved" and not inputs.why_vacuous:
        finding = about_every_input(line, "proved")
        if not inputs.holds_anyway(claim):
            domains = [_checked_proofs(claim, index, audit, comparison) or domains[0]]
    else:
        obstacle = UNFINISHED
        try:
            proof_domains = [prover_for(claim, loaded).domain]
        except Unreadable as part:
            proof_domains = []
            obstacle = f"proofs cannot read {part}"
        finding = inputs.by_asking(claim, inputs.why_vacuous or obstacle)
        is_prover_evidence = stated["basis"] == "refuted" and all(
            r["value"] is None for r in stated["results"]
        )
        if is_prover_evidence and not example and finding.basis == "searched":
            comparison.leave(path, "its counterexample is not shown, and a short search finds none")
        if is_prover_evidence and (example or finding.basis != "enumerated"):
            finding = about_every_input(line, "refuted")
            domains += proof_domains
    domain = next((own for own in domains if audit.privacy.domain(own) == stated["domain"]), domains[-1])
    shown = parsed_example(example) if example and finding.basis == "refuted" else None
    return with_revealing_values(replace(finding, domain=tuple(domain), counterexample=shown), loaded)


def _checked_proofs(claim: sx.Expr, index: int, audit: Audit, comparison: Comparison) -> list[sx.Expr] | None:
    """Check a requirement's proofs, and give the inputs that they cover."""
    path = f"requirements[{index}]"
    try:
        prover = prover_for(claim, audit.loaded)
    except Unreadable as part:
        comparison.refute(path, f"a proof cannot be about {part}")
        return None
    try:
        comparison.proofs += prover.check(stored_proof(audit.proofs, "requirements", index))
    except Rejected as rejection:
        comparison.refute(path, f"the proof is rejected: {rejection}")
    return prover.domain


def compare_domains(path: str, stated: Sequence[str], found: Sequence[str], comparison: Comparison) -> None:
    """Format 1 did not say that neither input of a pair lacks the changed column."""
    if comparison.format == 1:
        found = [text for text in found if text in stated or not text.startswith("!missing(")]
    comparison.equal(f"{path}.domain", list(stated), list(found))
