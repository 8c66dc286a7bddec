"""Re-checks a claim about every input from its own evidence: its proofs, or its counterexample."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl

from fairlogic.certificate.comparison import Comparison
from fairlogic.certificate.evidence import breaks, parsed_example, stored_proof
from fairlogic.certificate.folder import Json
from fairlogic.certificate.methods import Methods
from fairlogic.certificate.parts.part import Audit
from fairlogic.evaluation.dependence import on_real_rows, with_dependences
from fairlogic.evaluation.over_inputs import Inputs, about_every_input
from fairlogic.evaluation.proving.claims import InputClaim
from fairlogic.evaluation.proving.reading import read_for_claim
from fairlogic.evaluation.proving.referee import Undecided
from fairlogic.evaluation.spelled_inputs import as_policy_reads
from fairlogic.forms.base import Unreadable
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError
from fairlogic.language.lines import Line
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.findings import Finding
from fairlogic.proofs.split_trees import Rejected, rejecting_malformed

_PASSING = ("proved", "enumerated")
# Numbers so large that a linear model's sum may overflow, in 32 and in 64 bits.
_EXTREMES = (3e38, 1e300, 1e305, 1e307, 1e308)
_EXTREME_ROWS = 2000
_FEW_DRAWS = 1e-3


def confirmed_claim(line: Line, stated: Json, index: int, audit: Audit, comparison: Comparison) -> Finding:
    """The finding that the evidence for a claim about every input amounts to."""
    loaded = audit.loaded
    path = f"requirements[{index}]"
    measure = line.measures[0]
    assert isinstance(measure, sx.Measure)
    claim = as_policy_reads(on_real_rows(measure.of, loaded), loaded)
    with_unseen = audit.methods.covers_unseen_blanks
    inputs = Inputs(line, loaded, with_unseen)
    domains = [inputs.domain]
    example = stated["counterexample"]
    if example:
        comparison.leave(f"the choice of {path}.counterexample")
    if example and not breaks(example, claim, loaded):
        comparison.refute(path, "the model does not repeat its counterexample")
    if stated["basis"] == "proved" and not inputs.why_vacuous:
        finding = about_every_input(line, "proved")
        # Earlier releases stored proofs for some claims that need none.
        if stored_proof(audit.proofs, "requirements", index) or not inputs.holds_anyway(claim):
            domains = [_checked_proofs(claim, stated, index, audit, comparison) or domains[0]]
    else:
        finding, proof_domains = _without_proof(line, claim, inputs, stated, path, audit, comparison)
        domains += proof_domains
    if finding.basis in _PASSING and not with_unseen:
        _try_beyond_its_domain(line, claim, index, audit, comparison)
    as_stated = (
        own for own in domains if _is_stated(stated["domain"], audit.privacy.domain(own), audit.methods)
    )
    shown = parsed_example(example) if example and finding.basis == "refuted" else None
    return replace(finding, domain=tuple(next(as_stated, domains[-1])), counterexample=shown)


def confirmed_measure(line: Line, stated: Json, index: int, audit: Audit, comparison: Comparison) -> Finding:
    """The finding for a measure over inputs: counted again, and settled by its proof if it has one."""
    inputs = Inputs(line, audit.loaded)
    finding = inputs.measured()
    if stated["basis"] not in ("proved", "refuted") or not (share_line := inputs.share_line(finding)):
        return finding
    told = stated["results"][0]
    ends = told["low"], round(1 - told["high"], 12)
    try:
        with rejecting_malformed():
            (proof,) = stored_proof(audit.proofs, "requirements", index)
        shares = share_line.prover.checked(proof, ends if share_line.is_negated else ends[::-1])
    except Rejected as rejection:
        comparison.refute(f"requirements[{index}]", f"the proof is rejected: {rejection}")
        return finding
    comparison.proofs += 1
    (result,) = finding.results
    # The estimate beside the proved bounds may differ by a few draws.
    if result.value is not None and abs(result.value - told["value"]) < _FEW_DRAWS:
        finding = replace(finding, results=(replace(result, value=Fraction(told["value"])),))
    return share_line.settled(finding, shares)


def _without_proof(
    line: Line, claim: sx.Expr, inputs: Inputs, stated: Json, path: str, audit: Audit, comparison: Comparison
) -> tuple[Finding, list[list[sx.Expr]]]:
    """The finding for a claim that is not proved and, if a prover refuted it, its possible domains."""
    with_unseen = audit.methods.covers_unseen_blanks
    example = stated["counterexample"]
    proof_domains = []
    obstacles = []
    for has_unseen in {with_unseen, False}:
        try:
            proof_domains.append(InputClaim.of(claim, audit.loaded, has_unseen).domain)
        except Unreadable as part:
            obstacles.append(f"proofs cannot read {part}")
    finding = inputs.by_asking(claim, inputs.why_vacuous or next(iter(obstacles), None))
    is_prover_evidence = stated["basis"] == "refuted" and all(r["value"] is None for r in stated["results"])
    if finding.basis == "refuted" and not example:
        comparison.leave(f"the choice of {path}.counterexample")
    if is_prover_evidence and not example and finding.basis == "searched":
        comparison.leave(path, "its counterexample is not shown, and a short search finds none")
    if is_prover_evidence and (example or finding.basis != "enumerated"):
        return about_every_input(line, "refuted"), proof_domains
    if stated["basis"] == "searched" and finding.basis == "enumerated" and not with_unseen:
        # Those releases tried fewer blanks, and so could not pass it.
        finding = about_every_input(line, "searched")
    if finding.basis == "searched" and not obstacles and not inputs.why_vacuous:
        comparison.leave(f"{path}.basis")
    return finding, []


def _checked_proofs(
    claim: sx.Expr, stated: Json, index: int, audit: Audit, comparison: Comparison
) -> list[sx.Expr] | None:
    """Check a requirement's proofs, and give the inputs that they cover."""
    path = f"requirements[{index}]"
    is_current = audit.methods.covers_unseen_blanks
    try:
        input_claim = InputClaim.of(claim, audit.loaded, with_unseen=is_current)
    except Unreadable as part:
        comparison.refute(path, f"a proof cannot be about {part}")
        return None
    try:
        proofs = stored_proof(audit.proofs, "requirements", index)
        comparison.proofs += input_claim.check(proofs, is_released=not is_current)
    except (Rejected, Unreadable) as rejection:
        comparison.refute(path, f"the proof is rejected: {rejection}")
    if not is_current and isinstance(unknowns := input_claim.decide_unknowns(), Undecided):
        comparison.refute(path, unknowns.reason)
    check_blanks_stated(
        path, stated["domain"], audit.privacy.domain(input_claim.domain), audit.methods, comparison
    )
    return input_claim.domain


def _try_beyond_its_domain(
    line: Line, claim: sx.Expr, index: int, audit: Audit, comparison: Comparison
) -> None:
    """An older pass is false if the model breaks it on a blank, or where a linear sum overflows."""
    path = f"requirements[{index}]"
    inputs = Inputs(line, audit.loaded)
    if inputs.blanks.unseen:
        proofs = stored_proof(audit.proofs, "requirements", index)
        if not _is_never_false(claim, proofs, audit.loaded) and inputs.universal().verdict == "fail":
            comparison.refute(path, "the model breaks it on an input with a blank")
        else:
            comparison.leave(path, "inputs with a blank that no row has, which its domain leaves out")
    if _breaks_by_overflow(claim, inputs, audit.loaded):
        comparison.refute(path, "the model breaks it on a number so large that its sum overflows")


def _is_never_false(claim: sx.Expr, proofs: Any, loaded: LoadedPolicy) -> bool:
    """Whether stored proofs happen to cover the blanks too, which spares a search."""
    try:
        InputClaim.of(claim, loaded).check(proofs, is_released=True)
    except (Unreadable, Rejected):
        return False
    return True


def _breaks_by_overflow(claim: sx.Expr, inputs: Inputs, loaded: LoadedPolicy) -> bool:
    try:
        model = read_for_claim(claim, loaded, with_unseen=False)
    except Unreadable:
        return False
    rng = np.random.default_rng(0)
    usual = inputs.space.frame(inputs.space.uniform(_EXTREME_ROWS, rng))
    axes = [axis for axis in model.form.axes if axis.name in model.limits and axis.name in usual.columns]
    for size in _EXTREMES if axes else ():
        frame = usual
        for axis in axes:
            extremes = rng.choice([-size, 0, size], usual.height)
            numbers = np.where(extremes, extremes, usual[axis.name].to_numpy()).clip(axis.low, axis.high)
            frame = frame.with_columns(pl.Series(axis.name, numbers, nan_to_null=True))
        # The model may refuse such numbers, which breaks nothing.
        with suppress(InputError):
            table = loaded.require_scorer("a proof").asked(frame.filter(model.domain.allows(frame)))
            if not with_dependences(table, [claim], loaded).table.evaluate(claim).all():
                return True
    return False


def stated_domain(stated: Sequence[Any], found: Sequence[Any], methods: Methods) -> list[Any]:
    """The inputs that were taken to be possible: the stated ones, if its methods make them those found."""
    return list(stated if _is_stated(stated, found, methods) else found)


def check_blanks_stated(
    path: str, stated: Sequence[Any], found: Sequence[Any], methods: Methods, comparison: Comparison
) -> None:
    """Refute a domain that has blanks which its proof leaves out."""
    if methods.lists_blanks and any(str(own).startswith("!missing(") for own in found if own not in stated):
        comparison.refute(f"{path}.domain", "it has blanks that the proof leaves out")


def _is_stated(stated: Sequence[Any], found: Sequence[Any], methods: Methods) -> bool:
    """Earlier methods did not list every input that is never blank, nor the limits of a linear model."""
    if methods.covers_unseen_blanks:
        return list(stated) == list(found)
    unstated = (str(own) for own in found if own not in stated)
    return all(own in found for own in stated) and all(
        own.startswith(("!missing(", "abs(")) for own in unstated
    )
