"""The doubts about a `require` whose figures are right, but do not show what it asks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from fairlogic.data.rows import RowSet
from fairlogic.evaluation.lost_rows import doubt_about_lost_rows
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, counted, diagnose, listing
from fairlogic.language.lines import MIRRORED, Line
from fairlogic.language.printer import show
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.counting import expand_lines, settled
from fairlogic.measures.expansion import Expansion
from fairlogic.measures.findings import Finding
from fairlogic.measures.judging import judge
from fairlogic.measures.subgroup_queries import Finder

# Ties at a cut are let pass while they add no more than this share to the rows that it selects.
_FEW_TIES = 0.1


@dataclass(frozen=True, eq=False)
class Scrutiny:
    """Looks for doubts about a policy's findings. `rows` have all that its lines read."""

    loaded: LoadedPolicy
    rows: RowSet
    finder: Finder

    def doubts(self, line: Line, finding: Finding, expansion: Expansion | None) -> Iterator[Diagnostic]:
        """The doubts about a line's finding. `expansion` is that of a line about the rows."""
        if finding.kind != "require" or not line.measures or line.population == "inputs":
            return
        if doubt := doubt_about_lost_rows(line, finding, self.loaded, self.rows, self.finder):
            yield doubt
        if finding.verdict == "fail":
            return
        if self._compares_decisions(line):
            yield from self._same_decision(line, expansion)
        if expansion:
            yield from _powerless_tests(expansion, finding)
            yield from _crossed_references(expansion)
            yield from _unknown_outcomes(expansion, finding)
        if expansion and finding.verdict == "pass":
            yield from self._ties_at_cut(line)

    def _compares_decisions(self, line: Line) -> bool:
        """Whether the line sets some rows' decisions against others, or against those of changed rows."""
        nodes = [node for part in line.parts for node in sx.walk(part)]
        if any(isinstance(node, sx.DependsOn) and not node.by for node in nodes):
            return self.loaded.decision is not None
        outcomes = self.loaded.outcomes
        measures = {own for own in sx.walk(line.measures[0]) if isinstance(own, sx.Measure)}
        reading = [measure for measure in measures if outcomes.decision in outcomes.read_by(measure)]
        has_groups = (
            bool(line.loops) or len(reading) > 1 or any(own.sides or sx.free_groups(own) for own in reading)
        )
        return bool(reading) and has_groups and not line.is_universal

    def _same_decision(self, line: Line, expansion: Expansion | None) -> Iterator[Diagnostic]:
        rate = expansion.left_out.kept_rate if expansion else self._selection_rate
        if rate not in (0, 1):
            return
        which = "a favourable decision" if rate else "a refusal"
        message = f"every row that this line counts has {which}, so no difference could show"
        hint = "check the definition of `decision`, and that the table holds the refused too"
        if expansion and expansion.left_out.rate not in (None, rate):
            hint = "the rows with the other decision are left out for a blank, so this line cannot be judged"
        yield diagnose(Code.SAME_DECISION, message, line.statement.span, hint, is_favourable=bool(rate))

    @cached_property
    def _selection_rate(self) -> float | None:
        decision = settled(self.loaded.decision or sx.TRUE, self.rows)
        known = self.rows.count(sx.Not(sx.missing(decision)))
        return self.rows.count(decision) / known if known else None

    def _ties_at_cut(self, line: Line) -> Iterator[Diagnostic]:
        """A cut at a quantile or a rank takes in every tied row, which may hide whom it would leave out."""
        decision = self.loaded.decision
        if decision is None or (strict := sx.rewrite(decision, _without_ties)) == decision:
            return
        cuts = {part: own for part in sx.walk(decision) if (own := _without_ties(part))}
        other = line.rewritten(cuts.get)
        if other == line:
            return
        selected, untied = (self.rows.count(settled(own, self.rows)) for own in (decision, strict))
        tied = abs(selected - untied)
        if tied <= max(1, _FEW_TIES * selected):
            return
        (expansion,) = expand_lines([other], self.rows, finder=self.finder)
        if judge(expansion, self.loaded.program).verdict == "fail":
            cut = next(iter(cuts))
            message = f"{counted(tied, 'row')} tie at the cut {show(cut)}, and without them this line fails"
            hint = f"state the cut as the number that was used, as in   {show(self._as_number(cut))}"
            yield diagnose(Code.TIES_AT_CUT, message, line.statement.span, hint, rows=tied)

    def _as_number(self, cut: sx.Node) -> sx.Expr:
        """A cut with the value that these rows give it. For a rank, that is the lowest value selected."""
        assert isinstance(cut, sx.Compare)
        for side in cut.operands:
            if isinstance(side, sx.Call) and side.function == "rank":
                inside = cut if _as_upper_bound(cut, side) else sx.Not(cut)
                lowest = sx.Measure("quantile", side.arguments[0], inside, arguments=(sx.number(0),))
                return settled(sx.compare(side.arguments[0], ">=", lowest), self.rows)
        return settled(cut, self.rows)


def _as_upper_bound(cut: sx.Compare, side: sx.Expr) -> bool:
    sign = cut.operators[0] if cut.operands[0] is side else MIRRORED[cut.operators[0]]
    return "<" in sign


def _without_ties(node: sx.Node) -> sx.Expr | None:
    """A cut at a quantile or a rank, which leaves out the rows that tie there."""
    if not isinstance(node, sx.Compare) or node.operators[0] not in ("<", "<=", ">", ">="):
        return None
    for side in node.operands:
        match side:
            case sx.Measure("quantile" | "median") if "=" in node.operators[0]:
                return sx.Compare(node.operands, (node.operators[0][0],))
            case sx.Call("rank", (value, _)):
                # The worst rank of a tie is its best rank from the other end, turned round.
                reversed_value = sx.Arithmetic("-", sx.number(0), value)
                from_below = sx.Call(
                    "rank", (reversed_value, sx.Measure("standings", reversed_value, sx.TRUE))
                )
                ranked = sx.Measure("count", sx.Not(sx.missing(value)), sx.TRUE)
                last = sx.Arithmetic("-", sx.Arithmetic("+", ranked, sx.number(1)), from_below)
                return sx.substitute(node, {side: last})
    return None


def _powerless_tests(expansion: Expansion, finding: Finding) -> Iterator[Diagnostic]:
    excused = {result.group for result in finding.results if result.is_excused}
    groups = [case for case in expansion.cases if case.is_always_excused and case.spelling in excused]
    if not groups:
        return
    names = [show(case.spelling) for case in groups]
    message = f"the test excuses {listing(names, 3)}, but with so few rows no outcome could have failed it"
    variable = finding.line.loops[-1].variable if finding.line.loops else None
    least = max(case.rows for case in groups) + 1
    hint = "gather more rows"
    if variable:
        hint += f"; or leave such groups unjudged with   if count({variable}) >= {least}"
        hint += "   or, under a ready policy, with `smallest_share`"
    yield diagnose(
        Code.POWERLESS_TEST,
        message,
        finding.line.statement.span,
        hint,
        groups=names,
        rows=min(case.rows for case in groups),
    )


def _crossed_references(expansion: Expansion) -> Iterator[Diagnostic]:
    if names := [show(case.spelling) for case in expansion.cases if case.crosses_reference]:
        message = f"the reference holds some of {listing(names, 3)}, so it is no reference for them"
        hint = "give each attribute a line, or a rule file, with a reference of its own"
        yield diagnose(Code.OVERLAPPING_REFERENCE, message, expansion.line.statement.span, hint, groups=names)


def _unknown_outcomes(expansion: Expansion, finding: Finding) -> Iterator[Diagnostic]:
    unknown = expansion.open_outcomes
    if unknown and finding.verdict == "inconclusive" and str(unknown) in (finding.reason or ""):
        yield unknown.diagnostic(Code.UNKNOWN_OUTCOMES, finding.line.statement.span)
