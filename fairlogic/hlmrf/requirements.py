"""Requirements as linear inequalities on the rows' scores, or on their 0/1 decisions."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import polars as pl
from scipy import sparse

from fairlogic.data.table import Table
from fairlogic.hlmrf import linear_forms as forms
from fairlogic.hlmrf.linear_forms import Form, Linear, NotLinearError
from fairlogic.hlmrf.threshold import ACCEPTED
from fairlogic.language import syntax as sx
from fairlogic.language.clauses import is_linear_in_score, reads_score
from fairlogic.language.diagnostics import error
from fairlogic.language.lines import Line
from fairlogic.measures.aggregates import AGGREGATES
from fairlogic.measures.expansion import Expansion
from fairlogic.measures.operators import OPERATORS
from fairlogic.measures.terms import Constant, Leaf, Operation, Term
from fairlogic.runtime.arrays import Flags, Floats


@dataclass(frozen=True, eq=False)
class Inequalities:
    """matrix·x + offset <= 0, where x is each row's decision or else its score."""

    on_decisions: bool
    matrix: Any
    offset: Floats
    is_strict: Flags
    # What a `prefer` charges for each unit by which an inequality is missed.
    penalty: float | None


def reads_outputs(node: sx.Node) -> bool:
    """Whether `node` reads `score` or `decision`."""
    return sx.contains(node, sx.Output)


def refuse_unenforceable(line: Line) -> None:
    """Raise if the line's text shows, before any work, that it has no linear inequalities."""
    reason = beyond_sums(line) or _obstacle_in_measure(line.measures[0]) or _obstacle_in_line(line)
    if reason:
        raise _not_linear(line, reason)
    outputs = {part for part in sx.walk(line.measures[0]) if isinstance(part, sx.Output)}
    if len(outputs) > 1:
        raise _not_linear(line, "it mixes `score` and `decision`")


def beyond_sums(line: Line) -> str | None:
    """What in a line is not arithmetic over sums of the rows' results, the most that a solver follows."""
    if line.excuse:
        return "it has an `unless`"
    if any(sx.contains(part, sx.Probable) for part in line.parts):
        return "its groups are known only by probability"
    for part in filter(reads_outputs, sx.walk(line.measures[0])):
        if isinstance(part, sx.Measure) and not AGGREGATES[part.function].is_made_of_sums:
            article = "a" if part.function in ("median", "quantile") else "the"
            return f"it takes {article} {part.function} of the results"
        if (
            isinstance(part, sx.Call)
            and part.function in OPERATORS
            and not OPERATORS[part.function].is_arithmetic
        ):
            return f"it takes the {part.function} of the results"
    return None


def _obstacle_in_line(line: Line) -> str | None:
    if line.confidence:
        return "it is judged on an interval"
    if line.population != "rows":
        return f"it is about {line.population} other than the rows that are decided"
    if any(sx.contains(part, sx.DependsOn) for part in line.parts):
        return "`depends_on` is about the rules alone, which `check` judges"
    if any(bound.operator == "!=" for bound in line.bounds):
        return "it uses `!=`"
    if any(map(reads_outputs, [*line.loops, line.condition or sx.TRUE])):
        return "its groups depend on the decisions"
    return None


def _obstacle_in_measure(measure: sx.Expr) -> str | None:
    """Why `measure` is not linear. Of several reasons, the last is given."""
    reason = None
    for part in sx.walk(measure):
        if isinstance(part, sx.Comprehension):
            if reads_outputs(part.loop) or reads_outputs(part.condition or sx.TRUE):
                reason = "its groups depend on the decisions"
        elif isinstance(part, sx.Measure) and reads_outputs(part) and not _is_linear(part):
            reason = "it compares `score`, or is not linear in it"
    return reason


def _is_linear(measure: sx.Measure) -> bool:
    return not reads_score(measure.given) and is_linear_in_score(measure.of)


def _not_linear(line: Line, reason: str) -> Exception:
    hint = "rewrite it, or move it to a file that `check` runs on the results"
    if line.confidence:
        hint = "drop the `at`, tighten the bound, and let `check` judge the interval on the results"
    return error(
        f"`infer` cannot write this line as linear inequalities: {reason}", line.statement.span, hint
    )


class Lineariser:
    """Writes measures on one table as forms in its rows' outputs. Lines share the sums over rows."""

    def __init__(self, table: Table, weights: Floats) -> None:
        self._table = table
        self._weights = weights
        # For each sum over rows: its rows, and what each adds when its score or decision is 1.
        self._sums: list[tuple[Any, Floats]] = []
        self._measures: dict[Hashable, Form | None] = {}
        self._terms: dict[Term, Form | None] = {}

    def inequalities(self, expansion: Expansion) -> Inequalities:
        """The distinct inequalities that hold exactly when the expanded line does."""
        line = expansion.line
        self._terms.clear()
        rows: list[tuple[Linear, bool]] = []
        try:
            for term in (term for case in expansion.cases for term in case.terms):
                if (form := self._form(term)) is not None:
                    rows += _bounded(form, line)
                if len(rows) > forms.MAX_INEQUALITIES:
                    raise NotLinearError(f"it would take more than {forms.MAX_INEQUALITIES:,} of them")
        except NotLinearError as failure:
            raise _not_linear(line, str(failure)) from None
        distinct = {
            (frozenset(row.coefficients.items()), row.constant, strict): (row, strict) for row, strict in rows
        }
        rows = list(distinct.values())
        return Inequalities(
            on_decisions=ACCEPTED in sx.walk(line.measures[0]),
            matrix=self._matrix([row for row, _ in rows]),
            offset=np.array([row.constant for row, _ in rows], np.float64),
            is_strict=np.array([strict for _, strict in rows], bool),
            penalty=None if line.penalty is None else line.penalty * float(self._weights.sum()),
        )

    def as_function(self, terms: Sequence[Term]) -> Callable[[Floats], Floats]:
        """The terms' values for any scores or decisions of the rows, linear or not. NaN is undefined."""
        readers = list(map(self._reader, terms))
        sums = self._matrix([Linear({key: 1.0}, 0, 0, 0) for key in range(len(self._sums))])

        def values(outputs: Floats) -> Floats:
            totals = (sums @ outputs).tolist()
            return np.array([read(totals) for read in readers])

        return values

    def _reader(self, term: Term) -> Callable[[list[float]], float]:
        """The function from the totals of the sums over rows to the value of `term`."""
        if not isinstance(term, Operation):
            form = self._form(term)
            if form is None:
                return lambda totals: math.nan
            return lambda totals: forms.value_at(form, totals)
        operands = list(map(self._reader, term.operands))
        if not operands:
            return lambda totals: math.nan
        return lambda totals: forms.real_value(term.operator, [read(totals) for read in operands])

    def _matrix(self, rows: list[Linear]) -> Any:
        """A matrix row for each form, with the coefficient of each table row's output."""
        multiples = sparse.dok_array((len(rows), len(self._sums)))
        for index, row in enumerate(rows):
            for key, value in row.coefficients.items():
                multiples[index, key] = value
        members = np.concatenate([np.zeros(0), *(summed for summed, _ in self._sums)])
        shares = np.concatenate([np.zeros(0), *(slopes for _, slopes in self._sums)])
        starts = np.cumsum([0, *(len(summed) for summed, _ in self._sums)])
        sums = sparse.csr_array(
            (shares, members.astype(np.int64), starts), shape=(len(self._sums), self._table.height)
        )
        matrix = multiples.tocsr() @ sums
        matrix.eliminate_zeros()
        matrix.sort_indices()
        return matrix

    def _form(self, term: Term) -> Form | None:
        """`term` as a form. None if it is undefined whatever is decided, which is inconclusive."""
        if term not in self._terms:
            self._terms[term] = self._new_form(term)
        return self._terms[term]

    def _new_form(self, term: Term) -> Form | None:
        if isinstance(term, Leaf) and reads_outputs(term.measure):
            key = term.measure.function, *term.closed()
            if key not in self._measures:
                self._measures[key] = self._measure(*key)
            return self._measures[key]
        if isinstance(term, Constant | Leaf) or not OPERATORS[term.operator].is_arithmetic:
            return None if term.value is None else Linear.fixed(float(term.value))
        operands = [form for operand in term.operands if (form := self._form(operand)) is not None]
        if not operands or len(operands) < len(term.operands):
            return None
        match term.operator:
            case "+" | "sum":
                return reduce(forms.added, operands)
            case "mean":
                return forms.scaled(reduce(forms.added, operands), 1 / len(operands))
            case "-":
                return forms.added(operands[0], forms.scaled(operands[1], -1))
            case "*":
                return forms.multiplied(*operands)
            case "/":
                if forms.fixed_value(operands[1]) == 0:
                    return None
                return forms.divided(*operands)
            case "abs":
                return forms.extreme(True, [operands[0], forms.scaled(operands[0], -1)])
            case "min" | "max":
                return forms.extreme(term.operator == "max", operands)
        raise NotLinearError(f"it uses `{term.operator}`")

    def _measure(self, function: str, of: sx.Expr, given: sx.Expr) -> Form | None:
        """A count or a mean as a form, or None if it is a mean over no rows.

        A row's part in the numerator and the denominator shows by trying its output at 0 and 1.
        """
        trials = [{ACCEPTED: sx.Boolean(end), sx.SCORE: sx.number(int(end))} for end in (False, True)]
        nodes = [sx.substitute(node, trial) for trial in trials for node in (of, given)]
        columns = self._table.select(nodes).cast(pl.Float64).collect().get_columns()
        # Low is with the output at 0, and high with it at 1.
        of_low, given_low, of_high, given_high = (column.to_numpy() for column in columns)
        weight_low = np.where((given_low == 1) & ~np.isnan(of_low), self._weights, 0)
        weight_high = np.where((given_high == 1) & ~np.isnan(of_high), self._weights, 0)
        amount_low = np.nan_to_num(of_low) * weight_low
        amount_high = np.nan_to_num(of_high) * weight_high
        if function == "count":
            return self._sum(amount_low, amount_high, 1.0)
        size = float(np.maximum(weight_low, weight_high).sum())
        if not size:
            return None
        numerator = self._sum(amount_low, amount_high, size)
        if np.array_equal(weight_low, weight_high):
            return numerator
        # The outputs decide which rows count, so the mean is a ratio of two sums.
        return forms.divided(numerator, self._sum(weight_low, weight_high, size))

    def _sum(self, at_zero: Floats, at_one: Floats, divisor: float) -> Linear:
        """Record the sum Σ (at_zero + (at_one - at_zero)·output) / divisor, and give its form."""
        slopes = (at_one - at_zero) / divisor
        members = np.flatnonzero(slopes)
        key = len(self._sums)
        self._sums.append((members, slopes[members]))
        return Linear(
            coefficients={key: 1.0} if len(members) else {},
            constant=float(at_zero.sum()) / divisor,
            low=float(np.minimum(at_zero, at_one).sum()) / divisor,
            high=float(np.maximum(at_zero, at_one).sum()) / divisor,
        )


def _bounded(form: Form, line: Line) -> list[tuple[Linear, bool]]:
    """The inequalities that keep `form` within the line's bounds, each with whether it is strict."""
    rows = []
    for bound in line.bounds:
        excess = forms.added(form, Linear.fixed(-float(bound.value)))
        is_strict = "=" not in bound.operator
        signs = {"<": [1], ">": [-1], "=": [1, -1]}[bound.operator[0]]
        for sign in signs:
            rows += [(row, is_strict) for row in forms.at_most_zero(forms.scaled(excess, sign))]
    if line.penalty is None:
        # A requirement is not met by making its measure undefined.
        for denominator in forms.denominators(form):
            rows += [(row, True) for row in forms.at_most_zero(forms.scaled(denominator, -1))]
    return rows
