"""Lines `over inputs`: counted on a small domain, estimated on a large one, and never passed by a search."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from fairlogic.data.domains import Domain, Range
from fairlogic.data.inputs import InputSpace, Points, as_formula
from fairlogic.data.rows import Rows
from fairlogic.data.sources import MadeUpSource
from fairlogic.data.table import Table
from fairlogic.evaluation.dependence import (
    Probe,
    Probed,
    dependences_in,
    doubted,
    on_real_rows,
    with_dependences,
)
from fairlogic.evaluation.proving.blanks import Blanks, blanked, is_answered, listed, present
from fairlogic.evaluation.proving.claims import InputClaim
from fairlogic.evaluation.proving.referee import ProofOutcome, Proved, Refuted, Undecided
from fairlogic.evaluation.recodings import Ties, ties_of
from fairlogic.evaluation.shares_over_inputs import ShareLine
from fairlogic.evaluation.spelled_inputs import (
    answers_by_spelling,
    as_policy_reads,
    several_spellings,
    unnamed_category,
)
from fairlogic.forms.base import Unreadable
from fairlogic.individuals.dependence import dependence
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.connectives import truth_of
from fairlogic.language.diagnostics import InputError, counted, error
from fairlogic.language.lines import Line
from fairlogic.language.printer import show
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.scorers import ModelScorer
from fairlogic.measures.counting.lines import expand_lines
from fairlogic.measures.findings import Basis, Counterexample, Finding, GroupResult
from fairlogic.measures.judging import judge, written_measures
from fairlogic.predictors.asking import Determinism
from fairlogic.predictors.view.table_view import tidy_names
from fairlogic.provers.base import UNFINISHED
from fairlogic.runtime.context import RunContext
from fairlogic.subgroups.finder import SubgroupFinder

_QUERIES = 4_000_000
_FEWEST_SAMPLES = 10_000
_MOST_SAMPLES = 100_000
_MOST_CELLS = 20_000_000
_BLANK_SHARE = 0.25
_SINGLE_TRIALS = 64
_OPEN_RANGE = "it fails unless the changed column may pass the data's range; state its range with `assume`"


def judge_on_inputs(line: Line, loaded: LoadedPolicy, finder: SubgroupFinder) -> Finding:
    """The finding for a line `over inputs`."""
    if line.reads_label:
        raise error("a made-up input has no `label`", line.statement.span, "leave out `over inputs`")
    inputs = Inputs(line, loaded)
    finding = inputs.universal() if line.is_universal else inputs.measured(finder)
    if share_line := inputs.share_line(finding):
        finding = share_line.proved(finding, loaded)
    return replace(finding, domain=finding.domain or tuple(inputs.domain))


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
    """The possible inputs of one line, and the ways to judge it on them.

    Without `with_unseen`, an input may be blank only if it is so in some row.
    """

    def __init__(self, line: Line, loaded: LoadedPolicy, with_unseen: bool = True) -> None:
        self._with_unseen = with_unseen
        self._line = line
        self._loaded = loaded
        self._rng = np.random.default_rng(loaded.context.seed)
        self._probes = [Probe.of(node, loaded) for node in dependences_in(line.parts)]
        self._reads_model = any(sx.contains(part, sx.Output) for part in line.parts)
        names = [name for part in line.parts for name in sx.columns_read(part)]
        self._asks_model = self._reads_model or any(probe.attributes for probe in self._probes)
        # A claim is put to every input. A measure's groups are compared as the rows recode them.
        attributes = [name for probe in self._probes for name in sx.columns_read(probe.node)]
        attributes = list(dict.fromkeys(attributes if line.is_universal else names))
        self._ties = ties_of(loaded, attributes) if self._asks_model else Ties()
        self._changed = [name for probe in self._probes for name in probe.attributes]
        domain = self._domain_with(names)
        self._real = loaded.rows.table.columns(domain.columns)
        claim = line.measures[0] if line.is_universal else sx.TRUE
        self.blanks = Blanks.of(
            loaded,
            domain,
            with_unseen and (self._asks_model or (line.is_universal and not loaded.scorer)),
            claim,
        )
        self._blank = [name for name in self.blanks.seen if name not in self._changed]
        self.space = InputSpace(domain.with_missing(self._blank, as_seen=not line.is_universal), self._real)

    def _domain_with(self, read: list[str]) -> Domain:
        """The domain of the columns that the line reads, and of the model's inputs if it asks the model."""
        names = [*read, *(name for probe in self._probes for name in probe.inputs)]
        if self._reads_model:
            names += self._loaded.require_scorer("`over inputs`", self._line.statement.span).inputs
        with_known = names if self._reads_model or self._probes else ()
        claim = self._line.measures[0] if self._line.is_universal and self._with_unseen else None
        return self._loaded.domain(names, self._changed, with_known, claim)

    @cached_property
    def _added_blanks(self) -> list[str]:
        """The blanks for which the space has no place, so that they are put into its inputs afterwards."""
        return [
            name
            for name in self.blanks.names
            if (name not in self._blank or isinstance(self.space.domain.columns[name], Range))
            if name not in self._changed or self._reads_model
            if all(name != recoding.input for recoding in self._ties.recodings)
        ]

    @cached_property
    def _affordable(self) -> int:
        """How many inputs can be put to the model, each with its alternatives."""
        questions = (probe.question(only_attributes=True)[0] for probe in self._probes if probe.attributes)
        cost = 1 + sum(len(question.alternatives.points) for question in questions)
        most_held = _MOST_CELLS / max(1, len(self.space.domain.columns))
        return int(min(max(_QUERIES // cost, _FEWEST_SAMPLES), most_held))

    @cached_property
    def _is_small(self) -> bool:
        """Whether every input can be tried. One draw does not tell what a random model can answer."""
        scorer = self._loaded.scorer if self._reads_model else None
        is_random = scorer is not None and scorer.determinism is Determinism.RANDOM
        return self.space.size() <= self._affordable and not is_random

    @cached_property
    def _is_small_with_blanks(self) -> bool:
        growth = (1 + 1 / self.space.size(self.space.positions([name])) for name in self._added_blanks)
        return self._is_small and self.space.size() * math.prod(growth) <= self._affordable

    @property
    def domain(self) -> list[sx.Expr]:
        """The inputs on which the line is judged by asking, as `assume` would say it."""
        columns = self.space.domain.columns
        blank = {name for name in self._blank if not isinstance(columns[name], Range)}
        blank.update(self._added_blanks if self._line.is_universal else ())
        barred = present(name for name in columns if name not in blank)
        return list(dict.fromkeys([*self.space.domain.formulas(), *sx.conjuncts(barred)]))

    def measured(self, finder: SubgroupFinder | None = None) -> Finding:
        """The finding for a measure: exact on a small domain, and otherwise sampled."""
        finding = self._measured(finder or SubgroupFinder(self._loaded.context))
        return replace(finding, domain=tuple(self.domain))

    def _measured(self, finder: SubgroupFinder) -> Finding:
        line = self._line
        if self._is_small:
            frame = self.space.frame(self.space.every_input())
            finding = self._judged(line.without_interval, frame, finder)
            exact = (
                replace(r, low=float(r.value), high=float(r.value)) if r.value is not None else r
                for r in finding.results
            )
            finding = replace(finding, line=line, results=tuple(exact), basis="enumerated")
            finding = doubted(finding, self._untried_blanks)
            return doubted(finding, self._fails_with_blanks(finding, finder))
        parts = (part for measure in line.measures for part in sx.walk(measure))
        if any(isinstance(part, sx.Measure) and part.function == "count" for part in parts):
            raise error("these inputs are too many to count", line.statement.span, "use `rate` or `share`")
        # An estimate passes only on its interval.
        points = self.space.uniform(min(self._affordable, _MOST_SAMPLES), self._rng)
        finding = self._judged(line.on_interval, self.space.frame(points), finder)
        return replace(finding, line=line, basis="sampled")

    def share_line(self, finding: Finding) -> ShareLine | None:
        """The line as one that a proof could settle, if its finding is only an estimate."""
        return (
            ShareLine.of(self._line, self._loaded, self.space.domain) if finding.basis == "sampled" else None
        )

    def _fails_with_blanks(self, finding: Finding, finder: SubgroupFinder) -> str | None:
        """A measure gives no weight to blanks that no row has, so it cannot pass if they would fail it."""
        if finding.kind == "report" or finding.verdict != "pass" or not self._added_blanks:
            return None
        if self._is_small_with_blanks:
            frames = list(self._every_input())
        else:
            frames = [self._with_some_blanks(self.space.frame(self.space.every_input()))]
        try:
            judged = self._judged(self._line.without_interval, pl.concat(frames), finder)
        except InputError:
            return self._fails_on_blanks
        if judged.verdict != "fail":
            return None
        return f"it fails if inputs may be blank, as the model allows; {self.blanks.advice}"

    def universal(self) -> Finding:
        """The finding for a claim about every input."""
        measure = self._line.measures[0]
        assert isinstance(measure, sx.Measure)
        claim = as_policy_reads(on_real_rows(measure.of, self._loaded), self._loaded)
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
        unread: dict[sx.Expr, bool] = {probe.node: False for probe in self._probes if not probe.attributes}
        return truth_of(claim, unread.get) is True

    def by_asking(self, claim: sx.Expr, obstacle: str | None, is_unknown: bool = False) -> Finding:
        """`obstacle` is why there is no proof. With `is_unknown`, it is that the claim can be unknown."""
        frames = self._every_input() if self._is_small_with_blanks else self._some_inputs(claim)
        doubt = obstacle if is_unknown else None
        tried = 0
        breaking = []
        for frame in (frame for frame in frames if frame.height):
            try:
                probed = self._asked(frame)
            except InputError:
                if not any(frame[name].has_nulls() for name in self.blanks.unseen):
                    raise
                doubt = self._fails_on_blanks
                continue
            holds = probed.table.evaluate(claim).cast(pl.Boolean)
            tried += frame.height
            breaking.append(
                frame.filter(~self._with_open_ends(probed.table).evaluate(claim).cast(pl.Boolean))
            )
            if not breaking[-1].height and not holds.fill_null(True).all():
                doubt = _OPEN_RANGE
            doubt = (
                doubt
                or probed.doubt_about([claim])
                or self._why_unknown(claim, frame.filter(holds.is_null()))
            )
            if breaking[-1].height:
                break
        if breaking and breaking[-1].height:
            is_counted = self._is_small and len(breaking) == 1
            figures = _share_holding(breaking[-1].height, tried) if is_counted else {}
            return self._refuted(self._counterexample(breaking[-1].head(1)), **figures)
        if doubt := doubt or self._why_no_proof(obstacle or UNFINISHED):
            reason = f"no counterexample in {counted(tried, 'input')}, but {doubt}"
            return about_every_input(self._line, "searched", reason=reason)
        return about_every_input(self._line, "enumerated", **_share_holding(0, tried))

    def _with_open_ends(self, table: Table) -> Table:
        """That no number within the data's range changes the outcome leaves open whether another would."""
        columns = self.space.domain.columns
        unsure: dict[sx.Expr, pl.Series] = {}
        for probe in self._probes:
            ranges = (own for name in probe.attributes if isinstance(own := columns[name], Range))
            if any(math.isinf(own.stated[1] - own.stated[0]) for own in ranges):
                holds = table.evaluate(probe.node)
                unsure[probe.node] = holds.set(~holds.fill_null(False), None)
        return table.with_values(unsure)

    def _refuted(self, example: Counterexample, **figures: Any) -> Finding:
        finding = about_every_input(self._line, "refuted", **figures)
        return replace(finding, counterexample=example, reason=self.blanks.about(example))

    def _by_proof(self, claim: sx.Expr) -> Finding:
        """What a prover makes of the claim or, if it does not decide it, what asking the model shows."""
        outcome, domain = self._decided(claim, self._with_unseen)
        if isinstance(outcome, Proved):
            finding = about_every_input(self._line, "proved")
            return replace(finding, proofs=outcome.proofs, domain=domain)
        if isinstance(outcome, Undecided) and outcome.is_unknown:
            return self.by_asking(claim, outcome.reason, is_unknown=True)
        if self.blanks.unseen and (
            isinstance(outcome, Undecided) or self.blanks.about(outcome.counterexamples[0])
        ):
            # A counterexample without such blanks says more.
            narrower, narrower_domain = self._decided(claim, with_unseen=False)
            if isinstance(narrower, Refuted):
                outcome = narrower
                domain = domain or narrower_domain
        if isinstance(outcome, Undecided):
            return self.by_asking(claim, outcome.reason)
        return replace(self._refuted(outcome.counterexamples[0]), domain=domain)

    def _decided(self, claim: sx.Expr, with_unseen: bool) -> tuple[ProofOutcome, tuple[sx.Expr, ...]]:
        """A prover's outcome, and the inputs that it is about."""
        try:
            input_claim = InputClaim.of(claim, self._loaded, with_unseen)
        except Unreadable as part:
            return Undecided(f"proofs cannot read {part}"), ()
        return input_claim.decide(), tuple(input_claim.domain)

    def _why_unknown(self, claim: sx.Expr, unknown: pl.DataFrame) -> str | None:
        """An input that lacks an attribute is no input of a claim about changing it."""
        if not (unknown := unknown.drop_nulls(self._changed) if self._changed else unknown).height:
            return None
        lacking = [name for name, cell in unknown.row(0, named=True).items() if cell is None]
        return self.blanks.why_unknown(claim, lacking)

    def _why_no_proof(self, obstacle: str) -> str | None:
        if not self._is_small:
            return f"a search is no proof, and {obstacle}"
        unstated = [
            name
            for name, extent in self.space.domain.columns.items()
            if isinstance(extent, Range)
            and not np.isfinite(extent.stated).all()
            and (extent.low, extent.high) != (0, 1)
        ]
        if unstated:
            return f"`assume` does not bound {listed(unstated)}, and {obstacle}"
        if not self._is_small_with_blanks:
            advice = f"; {self.blanks.advice}" if self.blanks.unseen else ""
            return f"the inputs with blanks are too many to try, and {obstacle}{advice}"
        if self._asks_model and (category := unnamed_category(self._loaded, self.space.domain)):
            return f"the model may know {category}"
        return self._untried_spellings or self._partly_taken_blanks()

    @property
    def _untried_blanks(self) -> str | None:
        """What is said of the columns that some real row lacks, and no input of a measure does."""
        untried = [name for name in self._blank if name in self._added_blanks]
        return f"no input that lacks {listed(untried)} was tried" if untried else None

    @property
    def _untried_spellings(self) -> str | None:
        """A made-up input has each value in one spelling, which is too few if the model tells them apart."""
        scorer = self._loaded.scorer
        if not isinstance(scorer, ModelScorer) or not self._asks_model:
            return None
        columns = scorer.for_made_up_rows.caller.view.columns
        names = [own.name for own in columns if own.is_ambiguous or scorer.has_twin_values(own.name)]
        if not self._line.is_universal:
            names = [name for name in names if answers_by_spelling(self._loaded, name)]
        return f"the model gets {several_spellings(self._loaded, names[0])}" if names else None

    @property
    def _fails_on_blanks(self) -> str:
        return f"the model answers only some of the inputs that have a blank; {self.blanks.advice}"

    def _partly_taken_blanks(self) -> str | None:
        """A model may refuse a batch of blanks for the sake of some rows, so some are also tried alone."""
        scorer = self._loaded.scorer
        if scorer is None or not self._asks_model or not self._with_unseen:
            return None
        refused = [
            name
            for name in scorer.inputs
            if name not in (*self.blanks.names, *self._changed) and self.space.domain.allows_blank(name)
        ]
        frame = self.space.frame(self.space.every_input())
        for name in refused:
            trials = blanked(frame, name).unique(maintain_order=True)
            chosen = self._rng.permutation(trials.height)[: _SINGLE_TRIALS // len(refused) + 1]
            if any(is_answered(scorer, trials[[row]]) is not False for row in chosen.tolist()):
                advice = f"if those cannot occur, add   assume {show(present([name]))}"
                return f"the model answers only some of the inputs that lack {listed([name])}; {advice}"
        return None

    def _every_input(self) -> Iterator[pl.DataFrame]:
        """The inputs of the space, and then those with further blanks."""
        space = self.space
        yield space.frame(space.every_input())
        if self._added_blanks:
            frame = space.frame(space.enumerated(range(len(space.names))))
            count = frame.height
            for name in self._added_blanks:
                frame = frame.vstack(blanked(frame.filter(frame[name] == frame[name][0]), name))
            yield frame[count:].filter(space.domain.allows(frame[count:]))

    def _some_inputs(self, claim: sx.Expr) -> Iterator[pl.DataFrame]:
        """Inputs that are likely to break the claim, and then the same with further blanks."""
        frame = self.space.frame(self.space.every_input() if self._is_small else self._likely(claim))
        yield frame
        if self._added_blanks:
            yield self._with_some_blanks(frame)

    def _with_some_blanks(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Each input with one of the further blanks, and every other input with several."""
        lone = self._rng.integers(len(self._added_blanks), size=frame.height)
        has_several = np.arange(frame.height) % 2 == 1
        for position, name in enumerate(self._added_blanks):
            is_blank = (lone == position) | (has_several & (self._rng.random(frame.height) < _BLANK_SHARE))
            frame = frame.with_columns(frame[name].set(pl.Series(is_blank), None))
        return frame.filter(self.space.domain.allows(frame))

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

    def _asked(self, frame: pl.DataFrame) -> Probed:
        frame = self._ties.applied(frame)
        scorer = self._loaded.scorer
        table = scorer.asked(frame) if scorer and self._reads_model else Table(MadeUpSource(frame))
        return with_dependences(table, self._line.parts, self._loaded)

    def _judged(self, line: Line, frame: pl.DataFrame, finder: SubgroupFinder) -> Finding:
        probed = self._asked(frame)
        (expansion,) = expand_lines([line], Rows(probed.table), self._loaded.outcomes, finder)
        finding = replace(judge(expansion, self._loaded.program), samples=frame.height)
        return doubted(
            finding, probed.doubt_about(line.parts) or self._untied_groups or self._untried_spellings
        )

    @property
    def _untied_groups(self) -> str | None:
        """Groups that are drawn apart from the inputs which stand for them would all be treated alike."""
        inputs = self._loaded.scorer.inputs if self._loaded.scorer else ()
        loose = {name: attribute for name, attribute in self._ties.loose if attribute not in inputs}
        if not loose:
            return None
        attributes = listed(dict.fromkeys(loose.values()))
        return f"the model reads {attributes} through {listed(loose)}; name the groups by those inputs"

    def _counterexample(self, row: pl.DataFrame) -> Counterexample:
        row = self._ties.applied(row)
        for probe in (probe for probe in self._probes if probe.attributes):
            question, real = probe.question(only_attributes=True)
            (witness,) = dependence(
                question, row.select(map(row.get_column, tidy_names(real))), RunContext()
            ).witness
            if witness >= 0:
                other = question.space.frame(question.alternatives.points[[witness]], question.columns)
                other = probe.ties.applied(other)
                return Counterexample(
                    as_formula(row.row(0, named=True)), as_formula(other.row(0, named=True))
                )
        return Counterexample(as_formula(row.row(0, named=True)))


def _share_holding(breaking: int, count: int) -> dict[str, Any]:
    """The figures of a claim that so many of the inputs break."""
    share = 1 - Fraction(breaking, count)
    return {"rows": count, "value": share, "low": float(share), "high": float(share)}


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
