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
    return sx.contains(node, sx.Output)


def refuse_unenforceable(line: Line) -> None:
    """What can be told from the line's text, before any work."""
    reason = None
    if line.confidence:
        reason = "it is judged on an interval"
    elif line.population != "rows":
        reason = f"it is about {line.population} other than the rows that are decided"
    elif any(sx.contains(part, sx.DependsOn) for part in line.parts):
        reason = "`depends_on` is about the rules alone, which `check` judges"
    elif any(bound.operator == "!=" for bound in line.bounds):
        reason = "it uses `!=`"
    elif any(map(reads_outputs, [*line.loops, *filter(None, [line.condition])])):
        reason = "its groups depend on the decisions"
    for part in sx.walk(line.measures[0]):
        if isinstance(part, sx.Comprehension) and any(
            map(reads_outputs, [part.loop, part.condition or sx.TRUE])
        ):
            reason = "its groups depend on the decisions"
        elif isinstance(part, sx.Measure) and reads_outputs(part):
            if not AGGREGATES[part.function].is_made_of_sums:
                reason = f"it takes a {part.function} of the results"
            elif reads_score(part.given) or not is_linear_in_score(part.of):
                reason = "it compares `score`, or is not linear in it"
    outputs = {part for part in sx.walk(line.measures[0]) if isinstance(part, sx.Output)}
    if reason or len(outputs) > 1:
        raise _not_linear(line, reason or "it mixes `score` and `decision`")


def _not_linear(line: Line, reason: str) -> Exception:
    hint = "rewrite it, or move it to a file that `check` runs on the results"
    if line.confidence:
        hint = "drop the `at`, tighten the bound, and let `check` judge the interval on the results"
    return error(
        f"`infer` cannot write this line as linear inequalities: {reason}", line.statement.span, hint
    )


class Lineariser:
    def __init__(self, table: Table, weights: Floats) -> None:
        self._table, self._weights = table, weights
        # For each sum over rows: its rows, and what each adds when its score or decision is 1.
        self._sums: list[tuple[Any, Floats]] = []
        self._measures: dict[Hashable, Form | None] = {}
        self._terms: dict[Term, Form | None] = {}

    def inequalities(self, expansion: Expansion) -> Inequalities:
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
            ACCEPTED in sx.walk(line.measures[0]),
            self._matrix([row for row, _ in rows]),
            np.array([row.constant for row, _ in rows], np.float64),
            np.array([strict for _, strict in rows], bool),
            None if line.penalty is None else line.penalty * float(self._weights.sum()),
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
        if not isinstance(term, Operation):
            form = self._form(term)
            return lambda totals: math.nan if form is None else forms.value_at(form, totals)
        parts = list(map(self._reader, term.operands))
        return lambda totals: (
            forms.real_value(term.operator, [part(totals) for part in parts]) if parts else math.nan
        )

    def _matrix(self, rows: list[Linear]) -> Any:
        multiples = sparse.dok_array((len(rows), len(self._sums)))
        for index, row in enumerate(rows):
            for key, value in row.coefficients.items():
                multiples[index, key] = value
        members, shares = (
            np.concatenate([np.zeros(0), *(pair[side] for pair in self._sums)]) for side in (0, 1)
        )
        starts = np.cumsum([0, *(len(pair[0]) for pair in self._sums)])
        sums = sparse.csr_array(
            (shares, members.astype(np.int64), starts), shape=(len(self._sums), self._table.height)
        )
        matrix = multiples.tocsr() @ sums
        matrix.eliminate_zeros()
        matrix.sort_indices()
        return matrix

    def _form(self, term: Term) -> Form | None:
        """None if the term is undefined whatever is decided; the line is then inconclusive."""
        if term not in self._terms:
            self._terms[term] = self._new_form(term)
        return self._terms[term]

    def _new_form(self, term: Term) -> Form | None:
        if isinstance(term, Leaf) and reads_outputs(term.measure):
            key = term.measure.function, *term.closed()
            if key not in self._measures:
                self._measures[key] = self._measure(*key)
            return self._measures[key]
        if isinstance(term, Constant | Leaf):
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
                return None if forms.fixed_value(operands[1]) == 0 else forms.divided(*operands)
            case "abs":
                return forms.extreme(True, [operands[0], forms.scaled(operands[0], -1)])
            case "min" | "max":
                return forms.extreme(term.operator == "max", operands)
        raise NotLinearError(f"it uses `{term.operator}`")

    def _measure(self, function: str, of: sx.Expr, given: sx.Expr) -> Form | None:
        """A row's part in the numerator and the denominator shows by trying its output at 0 and 1."""
        trials = [{ACCEPTED: sx.Boolean(end), sx.SCORE: sx.number(int(end))} for end in (False, True)]
        nodes = [sx.substitute(node, trial) for trial in trials for node in (of, given)]
        columns = self._table.select(nodes).cast(pl.Float64).collect().get_columns()
        of_low, given_low, of_high, given_high = (column.to_numpy() for column in columns)
        counted = [
            np.where((inside == 1) & ~np.isnan(value), self._weights, 0)
            for value, inside in ((of_low, given_low), (of_high, given_high))
        ]
        amounts = np.nan_to_num(of_low) * counted[0], np.nan_to_num(of_high) * counted[1]
        if function == "count":
            return self._sum(*amounts, 1.0)
        if not (size := float(np.maximum(*counted).sum())):
            return None
        if np.array_equal(counted[0], counted[1]):
            return self._sum(*amounts, size)
        return forms.divided(self._sum(*amounts, size), self._sum(counted[0], counted[1], size))

    def _sum(self, at_zero: Floats, at_one: Floats, divisor: float) -> Linear:
        slopes = (at_one - at_zero) / divisor
        members = np.flatnonzero(slopes)
        self._sums.append((members, slopes[members]))
        low, high = (float(extreme(at_zero, at_one).sum()) / divisor for extreme in (np.minimum, np.maximum))
        return Linear(
            {len(self._sums) - 1: 1.0} if len(members) else {}, float(at_zero.sum()) / divisor, low, high
        )


def _bounded(form: Form, line: Line) -> list[tuple[Linear, bool]]:
    """Inequalities, each with whether it is strict."""
    rows = []
    for bound in line.bounds:
        excess = forms.added(form, Linear.fixed(-float(bound.value)))
        for sign in {"<": [1], ">": [-1], "=": [1, -1]}[bound.operator[0]]:
            rows += [
                (row, "=" not in bound.operator) for row in forms.at_most_zero(forms.scaled(excess, sign))
            ]
    if line.penalty is None:
        rows += [
            (row, True)
            for found in forms.denominators(form)
            for row in forms.at_most_zero(forms.scaled(found, -1))
        ]
    return rows
