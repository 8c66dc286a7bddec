"""Rewrites a measure into its lowest and its highest value, however the unknown outcomes turn out.

The outcomes are `decision` and `score`, and a claim that must hold in every row. A row that lacks one is not
left out like a row that lacks a sensitive attribute: it could be a refusal. SQL's logic is monotone, so a
formula is at its highest when each unknown outcome takes the side on which it helps.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace

from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.connectives import map_operands
from fairlogic.language.diagnostics import Diagnostic, Span, counted, diagnose
from fairlogic.language.lines import Line
from fairlogic.measures.counting.needs import is_formula

# Stands for an unknown score in a median: beyond every real one, and yet a number.
FAR = 10**300
_EVERY_ROW = sx.Measure("count", sx.TRUE, sx.TRUE)
_QUANTILES = ("median", "quantile")
_ORDERS = {">": True, ">=": True, "<": False, "<=": False}


@dataclass(frozen=True)
class OpenMeasure(sx.Measure):
    """A measure that reads an outcome which is unknown for some rows.

    `ends` has the measures for its lowest and its highest value, or nothing if it could be anything.
    `doubt` counts the rows that can move it.
    """

    ends: tuple[sx.Measure, ...]
    doubt: sx.Measure

    @property
    def as_measured(self) -> sx.Measure:
        """The measure over the rows whose outcomes are known."""
        return sx.Measure(
            self.function, self.of, self.given, sides=self.sides, arguments=self.arguments, span=self.span
        )

    @staticmethod
    def around(measure: sx.Measure, ends: tuple[sx.Measure, ...], doubt: sx.Measure) -> OpenMeasure:
        """The measure, with these ends and this count of doubtful rows."""
        own = {declared.name: getattr(measure, declared.name) for declared in fields(measure)}
        return OpenMeasure(**own, ends=ends, doubt=doubt)


@dataclass(frozen=True)
class Outcomes:
    """`names` has the bound forms of the outcomes, each with what the user calls it."""

    decision: sx.Expr | None = None
    names: Mapping[sx.Expr, str] = field(default_factory=dict)
    # What the policy allows to be blank. A row is then left out, even if its outcome is unknown for it.
    optional: tuple[sx.Expr, ...] = ()

    def optional_blank(self, nodes: Iterable[sx.Node]) -> sx.Expr:
        """The formula for the rows that lack an optional value which `nodes` read."""
        read = {part for node in nodes for part in sx.walk(exposed(node))}
        return any_missing([value for value in self.optional if value in read or exposed(value) in read])

    def read_by(self, node: sx.Node) -> list[sx.Expr]:
        """The outcomes whose being unknown can leave `node` in doubt."""
        own = [outcome for outcome in self.names if outcome == node or _has_conjuncts(node, outcome)]
        return list(dict.fromkeys([*own, *self._read_inside(node)]))

    def reads_decision(self, node: sx.Node) -> bool:
        """Whether `node` reads the decision, as a formula or as a column of 0 and 1."""
        return any(own == self.decision or self.names[own] == "`decision`" for own in self.read_by(node))

    def _read_inside(self, node: sx.Node) -> list[sx.Expr]:
        """By `missing` and `default`, the policy itself says what an unknown value means."""
        parts = list(sx.children(node))
        if sx.is_call(node, "missing", "default"):
            measures = [part for part in sx.walk(parts[0]) if isinstance(part, sx.Measure)]
            parts = [*parts[1:], *measures]
        return [outcome for part in parts for outcome in self.read_by(part)]

    def opened(self, line: Line) -> Line:
        """The line, with an `OpenMeasure` for each measure that reads an outcome."""
        families = [part for node in line.parts for part in sx.walk(node) if isinstance(part, sx.Loop)]
        has_open_groups = any(map(self.read_by, families))

        def replacement(part: sx.Node) -> sx.Node | None:
            if not isinstance(part, sx.Measure):
                return part if isinstance(part, sx.Attribute | sx.Listed) else None
            if has_open_groups:
                return OpenMeasure.around(part, (), _EVERY_ROW)
            return self._opened(part) if self.read_by(part) else part

        return line.rewritten(replacement)

    def _opened(self, measure: sx.Measure) -> OpenMeasure:
        doubt = sx.Measure("count", any_missing(self.read_by(measure)), self._formula(measure.rows, True))
        nested = [part for part in sx.walk(measure) if isinstance(part, sx.Measure) and part is not measure]
        if any(map(self.read_by, nested)):
            doubt = _EVERY_ROW
        low = self._measure(measure, is_high=False)
        high = self._measure(measure, is_high=True)
        ends = (low, high) if low and high else ()
        return OpenMeasure.around(measure, ends, doubt)

    def _measure(self, measure: sx.Measure, is_high: bool) -> sx.Measure | None:
        if measure.function == "count":
            return sx.Measure(
                "count", self._formula(measure.of, is_high), self._formula(measure.given, is_high)
            )
        if measure.function == "mean" and is_formula(measure.of):
            return self._rate(measure, is_high)
        if measure.function not in ("mean", *_QUANTILES):
            return None
        if measure.of not in self.names or self.read_by(measure.given) or sx.is_measured(measure.of):
            return None
        # The mean is bounded only if the known scores lie from 0 to 1, which its reader checks.
        low, high = (0, 1) if measure.function == "mean" else (-FAR, FAR)
        return replace(measure, of=sx.Call("default", (measure.of, sx.number(high if is_high else low))))

    def _rate(self, measure: sx.Measure, is_high: bool) -> sx.Measure:
        """A row that may or may not be among those given counts only if it moves the rate this way."""
        of = self._formula(measure.of, is_high)
        if not self.read_by(measure.given):
            return replace(measure, of=of)
        helps = sx.And((self._formula(measure.given, is_high=True), of if is_high else sx.Not(of)))
        return sx.Measure("mean", of, sx.Or((helps, self._formula(measure.given, is_high=False))))

    def _formula(self, formula: sx.Expr, is_high: bool) -> sx.Expr:
        """The formula with every unknown outcome on the side that makes it true, or on the other."""
        if not self.read_by(formula):
            return formula
        for outcome in self.names:
            if outcome != formula and _has_conjuncts(formula, outcome):
                others = [part for part in sx.conjuncts(formula) if part not in sx.conjuncts(outcome)]
                return sx.all_of(self._formula(part, is_high) for part in (outcome, *others))
        inner = self._parts(formula, is_high)
        return _filled(inner, sx.missing(formula), is_high) if formula in self.names else inner

    def _parts(self, formula: sx.Expr, is_high: bool) -> sx.Expr:
        if isinstance(formula, sx.CONNECTIVES):
            return map_operands(formula, is_high, self._formula)
        test = self._against_extreme_median(formula, is_high)
        if test is None:
            return sx.Boolean(is_high)
        outcomes = self._read_inside(sx.rewrite(formula, _without_measures))
        return _filled(test, any_missing(outcomes), is_high) if outcomes else test

    def _against_extreme_median(self, test: sx.Expr, is_high: bool) -> sx.Expr | None:
        """In `score > median(score)` the median is in doubt too, as is a rank. None for any other measure."""
        measures = [part for part in sx.walk(test) if isinstance(part, sx.Measure) and self.read_by(part)]
        match test, measures:
            case _, []:
                return test
            case sx.Compare((left, right), (sign,)), [sx.Measure("median" | "quantile") as median] if (
                sign in _ORDERS
            ):
                raises_truth = _ORDERS[sign] == (median == left)
                extreme = self._measure(median, is_high == raises_truth)
                if extreme and median in (left, right):
                    return sx.substitute(test, {median: extreme})
            case sx.Compare((left, right), (sign,)), [sx.Measure("standings", score)] if sign in _ORDERS:
                # Each unknown score may stand above the row, or below it.
                rank = left if sx.is_call(left, "rank") else right
                if sx.is_call(rank, "rank"):
                    unknown = sx.Measure("count", sx.missing(score), sx.TRUE)
                    is_pushed_down = is_high == (_ORDERS[sign] == (rank is left))
                    return sx.substitute(
                        test, {rank: sx.Arithmetic("+", rank, unknown)} if is_pushed_down else {}
                    )
        return None


def _filled(formula: sx.Expr, is_unknown: sx.Expr, value: bool) -> sx.Expr:
    """The formula, with this value in the rows where an outcome is unknown."""
    return sx.Or((formula, is_unknown)) if value else sx.And((formula, sx.Not(is_unknown)))


def _without_measures(node: sx.Node) -> sx.Node | None:
    return sx.TRUE if isinstance(node, sx.Measure) else None


def any_missing(values: Iterable[sx.Expr]) -> sx.Expr:
    """The formula for the rows that lack one of these values."""
    blanks = tuple(map(sx.missing, dict.fromkeys(values)))
    return sx.Or(blanks) if blanks else sx.Boolean(False)


def exposed(node: sx.N) -> sx.N:
    """`node` without what `missing` and `default` read, since a blank there leaves nothing unknown."""

    def settled(part: sx.Node) -> sx.Node | None:
        match part:
            case sx.DependsOn():
                return part
            case sx.Call("missing"):
                return sx.TRUE
            case sx.Call("default", (_, fallback)):
                return exposed(fallback)
        return None

    return sx.rewrite(node, settled)


@dataclass(frozen=True)
class UnknownOutcome:
    """An outcome that some rows lack. `rows` is None if they were not counted."""

    name: str
    rows: int | None
    # Its columns that have blanks, as a rule file writes them.
    columns: tuple[str, ...]
    # Whether it is the model that gave none.
    is_models: bool = False

    @property
    def _message(self) -> str:
        rows = "some rows" if self.rows is None else counted(self.rows, "row")
        cause = f", where {self.columns[0]} is blank" if len(self.columns) == 1 else ""
        return f"{self.name} is unknown for {rows}{cause}"

    @property
    def _hint(self) -> str:
        if self.is_models:
            return "if no answer means a refusal, write   let decision = default(decision, false)"
        subject = self.columns[0] if len(self.columns) == 1 else "…"
        kept = " & ".join(f"!missing({column})" for column in self.columns or ["…"])
        return f"say what that means with default({subject}, …), or leave them out with `where {kept}`"

    def diagnostic(self, code: Code, at: Span | None) -> Diagnostic:
        """It as a doubt about a `require`, or as a note on a `report`."""
        return diagnose(code, self._message, at, self._hint, rows=self.rows, columns=list(self.columns))

    def __str__(self) -> str:
        return f"{self._message}: {self._hint}"


def _has_conjuncts(node: sx.Node, outcome: sx.Expr) -> bool:
    """Whether an outcome such as `a & b` stands in a longer conjunction, such as `a & b & g`."""
    if not isinstance(node, sx.And) or not isinstance(outcome, sx.And):
        return False
    return set(sx.conjuncts(outcome)) <= set(sx.conjuncts(node))
