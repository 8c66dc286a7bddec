"""Lines `over inputs`: counted on a small domain, estimated on a large one, and never passed by a search."""

from __future__ import annotations

from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np
import polars as pl

from fairlogic.data.domains import Range
from fairlogic.data.inputs import InputSpace, Points, as_formula
from fairlogic.data.rows import Rows
from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.evaluation.dependence import (
    Probe,
    Probed,
    dependences_in,
    doubted,
    on_real_rows,
    with_dependences,
)
from fairlogic.evaluation.provers import Proved, Refuted, Undecided
from fairlogic.evaluation.proving import prover_for
from fairlogic.individuals.dependence import dependence
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import counted, error, listing
from fairlogic.language.lines import Line
from fairlogic.language.printer import column_name
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.counting import expand_lines
from fairlogic.measures.findings import Basis, Counterexample, Finding, GroupResult
from fairlogic.measures.judging import judge, written_measures
from fairlogic.predictors.ensembles.neutral import Unreadable
from fairlogic.predictors.steadiness import Steadiness
from fairlogic.predictors.view.table_view import tidy_names
from fairlogic.runtime.context import RunContext
from fairlogic.subgroups.finder import SubgroupFinder

_QUERIES = 4_000_000
_FEWEST_SAMPLES = 10_000
_MOST_SAMPLES = 100_000
_MOST_CELLS = 20_000_000


def judge_on_inputs(line: Line, loaded: LoadedPolicy, finder: SubgroupFinder) -> Finding:
    """The finding for a line `over inputs`."""
    if line.reads_label:
        raise error("a made-up input has no `label`", line.statement.span, "leave out `over inputs`")
    inputs = Inputs(line, loaded)
    finding = inputs.universal() if line.is_universal else inputs.measured(finder)
    return replace(finding, domain=finding.domain or tuple(inputs.space.domain.formulas()))


def about_every_input(line: Line, basis: Basis, **figures: Any) -> Finding:
    """The verdict of a formula follows from what it rests on."""
    assert isinstance(line.statement, st.Require)
    result = GroupResult(
        sx.TRUE, 0, written_measures(line)[0], None, verdict="inconclusive", claim=line.statement
    )
    if basis in ("proved", "enumerated"):
        result = replace(result, value=Fraction(1), low=1.0, high=1.0, verdict="pass")
    elif basis == "refuted":
        result = replace(result, verdict="fail", reason="there is a counterexample")
    return Finding(line, (replace(result, **figures),), basis=basis)


class Inputs:
    """The possible inputs of one line, and the ways to judge it on them."""

    def __init__(self, line: Line, loaded: LoadedPolicy) -> None:
        self._line = line
        self._loaded = loaded
        self._rng = np.random.default_rng(loaded.context.seed)
        self._probes = [Probe.of(node, loaded) for node in dependences_in(line.parts)]
        self._reads_model = any(sx.contains(part, sx.Output) for part in line.parts)
        names = [name for part in line.parts for name in sx.columns_read(part)]
        names += [name for probe in self._probes for name in probe.inputs]
        if self._reads_model:
            names += loaded.require_scorer("`over inputs`", line.statement.span).inputs
        changed = [name for probe in self._probes for name in probe.attributes]
        domain = loaded.domain(names, changed, with_known=names if self._reads_model or self._probes else ())
        self._real = loaded.rows.table.columns(domain.columns)
        self._blank = [
            name for name in domain.columns if name not in changed and self._real[name].has_nulls()
        ]
        domain = domain.with_missing(self._blank, as_seen=not line.is_universal)
        self.space = InputSpace(domain, self._real)
        cost = 1 + sum(
            len(p.question(only_attributes=True)[0].alternatives.points) for p in self._probes if p.attributes
        )
        self._affordable = int(
            min(max(_QUERIES // cost, _FEWEST_SAMPLES), _MOST_CELLS / max(1, len(domain.columns)))
        )
        # One draw for each input does not tell what a random model can answer.
        scorer = loaded.scorer if self._reads_model else None
        is_random = scorer is not None and scorer.steadiness is Steadiness.RANDOM
        self._is_small = self.space.size() <= self._affordable and not is_random

    def measured(self, finder: SubgroupFinder) -> Finding:
        """The finding for a measure: exact on a small domain, and otherwise sampled."""
        line = self._line
        if self._is_small:
            finding = self._judged(line.without_interval, self.space.every_input(), finder)
            exact = (
                replace(r, low=float(r.value), high=float(r.value)) if r.value is not None else r
                for r in finding.results
            )
            finding = replace(finding, line=line, results=tuple(exact), basis="enumerated")
            return doubted(finding, self._untried_blanks)
        parts = (part for measure in line.measures for part in sx.walk(measure))
        if any(isinstance(part, sx.Measure) and part.function == "count" for part in parts):
            raise error("these inputs are too many to count", line.statement.span, "use `rate` or `share`")
        # An estimate passes only on its interval.
        points = self.space.uniform(min(self._affordable, _MOST_SAMPLES), self._rng)
        return replace(self._judged(line.on_interval, points, finder), line=line, basis="sampled")

    def universal(self) -> Finding:
        """The finding for a claim about every input."""
        measure = self._line.measures[0]
        assert isinstance(measure, sx.Measure)
        claim = on_real_rows(measure.of, self._loaded)
        if self._line.loops:
            raise error(
                "a claim about every input takes no `for`", self._line.statement.span, "write a line for each"
            )
        if self.why_vacuous:
            return self.by_asking(claim, self.why_vacuous)
        if self.holds_anyway(claim):
            return about_every_input(self._line, "proved")
        return self._by_proof(claim)

    @property
    def why_vacuous(self) -> str | None:
        """Why no input could break a `depends_on` of the line, if that is so."""
        return next(filter(None, (probe.why_vacuous for probe in self._probes)), None)

    def holds_anyway(self, claim: sx.Expr) -> bool:
        """Because the model does not take the columns that it is about."""
        unread = {probe.node: sx.Boolean(False) for probe in self._probes if not probe.attributes}
        return _is_always_true(sx.substitute(claim, unread))

    def by_asking(self, claim: sx.Expr, obstacle: str) -> Finding:
        """`obstacle` is why there is no proof."""
        points = self.space.every_input() if self._is_small else self._likely(claim)
        probed = self._asked(points)
        breaking = (~probed.table.evaluate(claim).cast(pl.Boolean)).arg_true()
        share = 1 - Fraction(len(breaking), len(points))
        figures = {"rows": len(points), "value": share, "low": float(share), "high": float(share)}
        if len(breaking):
            finding = about_every_input(self._line, "refuted", **(figures if self._is_small else {}))
            return replace(
                finding, counterexample=self._counterexample(self.space.frame(points[[int(breaking[0])]]))
            )
        if doubt := probed.doubt_about([claim]) or self._why_no_proof(obstacle):
            reason = f"no counterexample in {counted(len(points), 'input')}, but {doubt}"
            return about_every_input(self._line, "searched", reason=reason)
        return about_every_input(self._line, "enumerated", **figures)

    def _by_proof(self, claim: sx.Expr) -> Finding:
        """What a prover makes of the claim or, if it does not decide it, what asking the model shows."""
        try:
            prover = prover_for(claim, self._loaded)
        except Unreadable as part:
            return self.by_asking(claim, f"proofs cannot read {part}")
        decision = prover.decide()
        match decision:
            case Proved(proofs):
                finding = replace(about_every_input(self._line, "proved"), proofs=proofs)
            case Refuted(counterexamples):
                finding = replace(about_every_input(self._line, "refuted"), counterexample=counterexamples[0])
            case Undecided(reason):
                return self.by_asking(claim, reason)
        return replace(finding, domain=tuple(prover.domain))

    def _why_no_proof(self, obstacle: str) -> str | None:
        if not self._is_small:
            return f"a search is no proof, and {obstacle}"
        unstated = [
            column_name(name)
            for name, extent in self.space.domain.columns.items()
            if isinstance(extent, Range)
            and not np.isfinite(extent.stated).all()
            and (extent.low, extent.high) != (0, 1)
        ]
        if unstated:
            return f"`assume` does not bound {listing(unstated)}, and {obstacle}"
        return self._untried_blanks and f"{self._untried_blanks}, and {obstacle}"

    @property
    def _untried_blanks(self) -> str | None:
        """What is said of the columns that some real row lacks, and no made-up input does."""
        columns = self.space.domain.columns
        untried = [column_name(name) for name in self._blank if isinstance(columns[name], Range)]
        return f"no input that lacks {listing(untried)} was tried" if untried else None

    def _likely(self, claim: sx.Expr) -> Points:
        """Uniform inputs and real ones; and both again with cells on and beside the claim's constants."""
        count = min(self._affordable, _MOST_SAMPLES) // 4
        space = self.space
        rng = self._rng
        real = self._real[rng.permutation(self._real.height)[:count]]
        points = np.vstack([space.uniform(count, rng), space.nearest(real, rng)])
        edged = points.copy()
        for column, values in _constants(claim, space).items():
            if not space.is_category[column]:
                nudge = 1 if space.is_whole[column] else space.step[column] / 1000
                values = [value + side * nudge for value in values for side in (-1, 0, 1)]
            edged[:, column] = rng.choice(values, len(edged))
        edged = np.where(space.is_whole, np.rint(edged), edged).clip(space.low, space.high)
        return np.vstack([points, edged[space.allows(edged) & (edged != points).any(axis=1)]])

    def _asked(self, points: Points) -> Probed:
        frame = self.space.frame(points)
        scorer = self._loaded.scorer
        table = scorer.asked(frame) if scorer and self._reads_model else Table(TableSource(frame))
        return with_dependences(table, self._line.parts, self._loaded)

    def _judged(self, line: Line, points: Points, finder: SubgroupFinder) -> Finding:
        probed = self._asked(points)
        (expansion,) = expand_lines([line], Rows(probed.table), self._loaded.outcomes, finder)
        finding = replace(judge(expansion, self._loaded.program), samples=len(points))
        return doubted(finding, probed.doubt_about(line.parts))

    def _counterexample(self, row: pl.DataFrame) -> Counterexample:
        for probe in (probe for probe in self._probes if probe.attributes):
            question, real = probe.question(only_attributes=True)
            (witness,) = dependence(
                question, row.select(map(row.get_column, tidy_names(real))), RunContext()
            ).witness
            if witness >= 0:
                other = question.space.frame(question.alternatives.points[[witness]], question.columns)
                return Counterexample(
                    as_formula(row.row(0, named=True)), as_formula(other.row(0, named=True))
                )
        return Counterexample(as_formula(row.row(0, named=True)))


def _is_always_true(formula: sx.Expr) -> bool:
    match formula:
        case sx.Implies(body, head):
            return _is_always_true(head) or body == sx.Boolean(False)
        case sx.And(operands) | sx.Or(operands):
            return (all if isinstance(formula, sx.And) else any)(map(_is_always_true, operands))
    return formula in (sx.TRUE, sx.Not(sx.Boolean(False)))


def _constants(claim: sx.Expr, space: InputSpace) -> dict[int, list[float]]:
    """For each column, the values that the claim compares it with, as in a point."""
    found: dict[int, list[float]] = {}
    for test in (part for part in sx.walk(claim) if isinstance(part, sx.Compare | sx.InSet)):
        names = sx.columns_read(test)
        for literal in sx.walk(test) if len(names) == 1 else ():
            extent = space.domain.columns[names[0]]
            (column,) = space.positions(names)
            if isinstance(literal, sx.Number) and isinstance(extent, Range):
                found.setdefault(column, []).append(float(literal.value))
            elif isinstance(literal, sx.Number | sx.Text) and not isinstance(extent, Range):
                values = extent.values.to_list()
                found.setdefault(column, []).extend(
                    [values.index(literal.value)] if literal.value in values else []
                )
    return {column: values for column, values in found.items() if values}
