"""Bound expressions about rows, as polars expressions. Null means unknown."""

from __future__ import annotations

import operator
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import polars as pl

from fairlogic.data import dates
from fairlogic.data.terms import TermFinder
from fairlogic.language import syntax as sx
from fairlogic.language.binder import ARITHMETIC
from fairlogic.language.connectives import as_disjunction
from fairlogic.language.diagnostics import error
from fairlogic.language.printer import show
from fairlogic.language.schema import column_key

_APOSTROPHE = "['\u2019]"
COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "%": operator.lt,
}


def _no_dates(column: str) -> dates.DateForm:
    return dates.DateForm(has_strays=True)


def compile_expression(
    node: sx.Expr, dtypes: Mapping[str, pl.DataType], date_forms: dates.ColumnForms = _no_dates
) -> pl.Expr:
    """The polars expression for `node` over a frame with these columns.

    As in SQL, `false & unknown` is false. `date_forms` tells which columns hold dates or timestamps.
    """
    return _Compiler(dtypes, date_forms).value(node)


@dataclass(frozen=True)
class _Compiler:
    """Turns nodes into polars expressions over a frame with these columns."""

    dtypes: Mapping[str, pl.DataType]
    date_forms: dates.ColumnForms

    def value(self, node: sx.Expr) -> pl.Expr:
        """The value of `node` in each row."""
        key = column_key(node)
        if key is not None:
            # By position, since `pl.col` takes names such as `*` for patterns.
            return pl.nth(list(self.dtypes).index(key))
        match node:
            case sx.Number(exact):
                if exact.denominator == 1 and abs(exact) < 2**63:
                    return pl.lit(int(exact))
                return pl.lit(float(exact))
            case sx.Text() | sx.Boolean():
                return pl.lit(node.value)
            case sx.Not(operand):
                return ~self._truth(operand)
            case sx.And(operands):
                return _balanced(operator.and_, list(map(self._truth, operands)))
            case sx.Or(operands):
                return _balanced(operator.or_, list(map(self._truth, operands)))
            case sx.Implies():
                return self.value(as_disjunction(node))
            case sx.Compare():
                return _balanced(operator.and_, [self._comparison(*pair) for pair in node.pairs()])
            case sx.InSet(operand, members):
                return self._membership(operand, members)
            case sx.Mentions(operand, phrase):
                return self._text(operand).str.contains(whole_phrase(phrase))
            case sx.TermGroup(_, text, groups):
                return _group_of_terms(self._text(text), dict(groups))
            case sx.Arithmetic():
                return self._computed(node).fill_nan(None)
            case sx.Call():
                return self._call(node)
            case sx.Probable(name):
                hint = 'it can only name the groups of a measure, as in   selection_rate(race == "Black")'
                raise error(
                    f"`{name}` is known only by probability, so no row has a value of it", node.span, hint
                )
        raise TypeError(f"not an expression about rows: {node!r}")

    def _computed(self, node: sx.Expr) -> pl.Expr:
        """Arithmetic that may give NaN. Making that null at each level would double the work at each."""
        if not isinstance(node, sx.Arithmetic):
            return self._real(node)
        right = self._computed(node.right)
        if node.operator == "/":
            right = right.replace(0.0, None)
        computed: pl.Expr = ARITHMETIC[node.operator](self._computed(node.left), right)
        return computed

    def _call(self, call: sx.Call) -> pl.Expr:
        match call.function, call.arguments:
            case "missing", (operand,):
                return self.value(operand).is_null()
            case "default", operands:
                if self._is_text(call):
                    return pl.coalesce(map(self._text, operands))
                return pl.coalesce(map(self.value, operands))
            case "case", _:
                return self._case(call, self._text if self._is_text(call) else self.value)
            case "sqrt", (operand,):
                return self._real(operand).sqrt().fill_nan(None)
            case "log", (operand,):
                return self._real(operand).replace(0.0, None).log().fill_nan(None)
            case "exp", (operand,):
                return self._real(operand).exp()
            case "round", (operand, sx.Number(places)):
                return _rounded(self._real(operand), int(places))
            case "rank", (operand, sx.Standings(ladder)):
                return _rank(self._real(operand), ladder)
            case "bands", _:
                hint = "it can only name the groups of a measure, as in   for q in bands(pay, 4)"
                raise error("tied rows are shared among bands, so no row has a band", call.span, hint)
            case period, (operand,) if period in sx.PERIODS:
                return dates.period(period, self._text(operand))
            case "days", (start, end):
                by_clock = all(dates.form_of(side, self.date_forms).has_times for side in (start, end))
                return dates.days_between(self._text(start), self._text(end), by_clock)
            case "years", (start, end):
                return dates.years_between(self._text(start), self._text(end))
            case "as_factor", (operand,):
                return self._real(operand).cast(pl.String)
            case "abs", (operand,):
                return self._real(operand).abs()
            case "min" | "max", operands:
                extreme = pl.min_horizontal if call.function == "min" else pl.max_horizontal
                are_known = pl.all_horizontal(self.value(part).is_not_null() for part in operands)
                return pl.when(are_known).then(extreme(map(self._real, operands)))
        raise TypeError(f"not a function of rows: {call.function}")

    def _case(self, call: sx.Call, value: Callable[[sx.Expr], pl.Expr]) -> pl.Expr:
        chain: Any = pl
        for condition, result in sx.branches(call):
            chain = chain.when(self._truth(condition)).then(value(result))
        chosen: pl.Expr = chain.otherwise(None)
        return chosen

    def _comparison(self, left: sx.Expr, sign: str, right: sx.Expr) -> pl.Expr:
        compare: Callable[[pl.Expr, pl.Expr], pl.Expr] = COMPARISONS[sign]
        if not self._is_text(left) and not self._is_text(right):
            return compare(self._compared_number(left), self._compared_number(right))
        key = self._text_key(left, right)
        as_text = compare(self._text(left), self._text(right))
        if key is None:
            return as_text
        # A cell that is no date has no key. It can be here only for `==` or `!=`.
        return compare(key(self._text(left)), key(self._text(right))).fill_null(as_text)

    def _membership(self, operand: sx.Expr, members: Sequence[sx.Expr]) -> pl.Expr:
        texts = [member.value for member in members if isinstance(member, sx.Text)]
        if texts and not any(dates.literal_form(text).has_dates for text in texts):
            return self._text(operand).is_in(texts)
        return _balanced(operator.or_, [self._comparison(operand, "==", member) for member in members])

    def _text_key(self, left: sx.Expr, right: sx.Expr) -> Callable[[pl.Expr], pl.Expr] | None:
        """What two dates are compared by: the day, the minute, the second or the instant. None for text."""
        literals = [side.value for side in (left, right) if isinstance(side, sx.Text)]
        if len(literals) == 1:
            form = dates.literal_form(literals[0])
            if not form.has_dates:
                return None
            if not form.has_times:
                return dates.day
            return partial(dates.at_precision_of, literals[0])
        forms = [dates.form_of(side, self.date_forms) for side in (left, right)]
        if not all(form.is_all_dates for form in forms):
            return None
        if all(form.has_times for form in forms):
            return dates.instant
        has_times = any(form.has_times for form in forms)
        if has_times and any(form.is_partial and not form.has_times for form in forms):
            # Midnight is held as the date alone, so a few rows do not tell whether the whole day is meant.
            message = (
                f"cannot compare {show(left)} with {show(right)} for a made-up input with no time of day"
            )
            raise error(
                message, left.span, "compare each with a written date, or check only the rows of the data"
            )
        return dates.day

    def _compared_number(self, side: sx.Expr) -> pl.Expr:
        """One side of a comparison. Whole numbers stay whole, since a real cannot hold every one."""
        dtype = self.dtypes.get(column_key(side) or "")
        is_number = isinstance(side, sx.Number) or (dtype is not None and dtype.is_numeric())
        if is_number:
            return self.value(side)
        return self._real(side)

    def _is_text(self, node: sx.Expr) -> bool:
        if sx.choices(node):
            return any(map(self._is_text, sx.choices(node)))
        if sx.is_call(node, *sx.PERIODS[1:]) or isinstance(node, sx.TermGroup):
            return True
        return isinstance(node, sx.Text) or self.dtypes.get(column_key(node) or "") in (pl.String, pl.Enum)

    def _truth(self, node: sx.Expr) -> pl.Expr:
        return self.value(node).cast(pl.Boolean)

    def _real(self, node: sx.Expr) -> pl.Expr:
        return self.value(node).cast(pl.Float64)

    def _text(self, node: sx.Expr) -> pl.Expr:
        return self.value(node).cast(pl.String)


def _rounded(values: pl.Expr, places: int) -> pl.Expr:
    """Rounds the decimal that a real stands for, so 1.005 gives 1.01 though its binary form is below."""
    scale = 10.0 ** abs(places)
    scaled = values * scale if places >= 0 else values / scale
    whole = (scaled * (1 + 2**-51)).round(0, mode="half_away_from_zero")
    # Polars divides by a constant as a product with its inverse, which is not exact.
    unscaled = (whole / scale).round(places) if places >= 0 else whole * scale
    return pl.when(scaled.abs() < 2**48).then(unscaled).otherwise(values)


def _rank(values: pl.Expr, ladder: sx.Ladder) -> pl.Expr:
    above = pl.lit(pl.Series(ladder.values, dtype=pl.Float64)).search_sorted(values, side="right")
    weight_above = pl.lit(pl.Series(ladder.weights_from, dtype=pl.Float64)).gather(above)
    return pl.when(values.is_not_null()).then(1 + weight_above)


def whole_phrase(phrase: str) -> str:
    """A pattern for `phrase` as whole words, in any letter case."""
    return rf"(?i)(?:^|\W){_words(phrase)}(?:$|\W)"


def _words(phrase: str) -> str:
    words = r"\s+".join(pl.escape_regex(word) for word in re.split(r"\s+", phrase.strip()))
    return re.sub(_APOSTROPHE, _APOSTROPHE, words)


def _group_of_terms(texts: pl.Expr, groups: Mapping[str, Sequence[str]]) -> pl.Expr:
    """The one group whose terms each text has."""
    group_of = {term: group for group, terms in groups.items() for term in terms}
    finder = TermFinder({"": list(group_of)})

    def group_in(text: str) -> str | None:
        named = {group_of[mention.term] for mention in finder.mentions(unicodedata.normalize("NFC", text))}
        return named.pop() if len(named) == 1 else None

    def groups_in(cells: pl.Series) -> pl.Series:
        by_text = {text: group_in(text) for text in cells.drop_nulls().unique()}
        return pl.Series([by_text.get(text) for text in cells], dtype=pl.String)

    return texts.map_batches(groups_in, pl.String, is_elementwise=True)


def _balanced(combine: Callable[[pl.Expr, pl.Expr], pl.Expr], terms: list[pl.Expr]) -> pl.Expr:
    """The terms combined in a shallow tree, however many they are."""
    middle = len(terms) // 2
    if not middle:
        return terms[0]
    return combine(_balanced(combine, terms[:middle]), _balanced(combine, terms[middle:]))
