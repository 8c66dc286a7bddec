"""A typed equation as a linear form."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import partial

import numpy as np
import polars as pl

from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.forms.base import Axis, Unreadable
from fairlogic.forms.conditions import cuts_for, is_plain_test
from fairlogic.forms.features import Feature, FeatureValues
from fairlogic.forms.linear import LinearForm, Term, WeightedFeature
from fairlogic.language import syntax as sx
from fairlogic.language.equations import direction, weighted_terms
from fairlogic.language.printer import column_name, show
from fairlogic.language.table_rules import TableRule
from fairlogic.runtime.arrays import Floats

# Multiples of the first that are below the second are added and multiplied without rounding.
_EXACT_UNIT = 2.0**-4
_EXACT_SIZE = 2.0**30
_LIMIT = 1e30
_ROOM = 1e200


def equated_score(rules: Sequence[TableRule]) -> sx.Expr | None:
    """The weighted sum of columns that the score is to equal, if that is the only rule."""
    if len(rules) != 1 or not rules[0].is_equation or rules[0].guard != sx.TRUE:
        return None
    match rules[0].distance:
        case sx.Arithmetic("-", sx.Output(), other) | sx.Arithmetic("-", other, sx.Output()):
            is_weightless = rules[0].statement.weight is not None and not rules[0].statement.weight.value
            return None if is_weightless or sx.contains(other, sx.Output) else other
    return None


def equation_form(equation: sx.Expr, axes: Sequence[Axis], least_error: float = 0.0) -> LinearForm:
    """The form whose sum is the equation, each term of which may read one column. Raises `Unreadable`."""
    by_name = {axis.name: axis for axis in axes}
    constants = []
    features: list[tuple[Axis, float, FeatureValues, bool]] = []
    for weight, term in weighted_terms(equation):
        if isinstance(term, sx.Number):
            constants.append(weight)
        elif len(names := sx.columns_read(term)) == 1:
            axis = by_name[names[0]]
            sign, feature = _feature(term, axis)
            features.append((axis, float(sign * weight), feature, _is_round(term, axis, weight, feature)))
        else:
            raise Unreadable(f"the term `{show(term)}`, which does not read just one column")
    operations = sum(isinstance(part, sx.Arithmetic) for part in sx.walk(equation))
    is_exact = _has_exact_constants(equation) and all(is_round for *_, is_round in features)
    rounding = 0.0 if is_exact else (2 * operations + 8) * 2.0**-52
    products: dict[str, list[WeightedFeature]] = {axis.name: [] for axis in axes}
    for axis, factor, feature, _ in features:
        products[axis.name].append(WeightedFeature(factor, rounding * abs(factor), feature))
    terms = (Term(axis, products[axis.name]) for axis in axes)
    slack = rounding * float(sum(map(abs, constants))) + least_error
    return LinearForm(tuple(terms), float(sum(constants)), slack)


def equation_limits(form: LinearForm) -> dict[str, float]:
    """For each range without an end, the size of number that proofs cover. Raises `Unreadable`."""
    limits = {}
    for term in (term for term in form.terms if any(own.feature.curve for own in term.products)):
        axis = term.axis
        ends = np.array([-_LIMIT, _LIMIT]).clip(axis.low, axis.high)
        if not (np.abs(term.bounds(ends, ends)) < _ROOM).all():
            name = column_name(axis.name)
            raise Unreadable(f"an equation that has no value for some {name}; state its range with `assume`")
        if max(-axis.low, axis.high) > _LIMIT:
            limits[axis.name] = _LIMIT
    return limits


def _feature(term: sx.Expr, axis: Axis) -> tuple[int, FeatureValues]:
    """A term as a sign, and a feature that is constant on stretches of its column or rises with it."""
    column = sx.Column(axis.name)
    none = np.zeros(0)
    rise = 1
    at = partial(_evaluated, term, axis.name)
    if_missing = float(at(np.array([np.nan]))[0]) if axis.may_be_missing else 0.0
    defaults = (part for part in sx.walk(term) if isinstance(part, sx.Call) and part.function == "default")
    present = sx.substitute(term, {part: part.arguments[0] for part in defaults})
    if axis.values is not None:
        feature = FeatureValues(_evaluated(term, axis.name, axis.values), none, None, 0.0)
    elif not sx.columns_read(sx.rewrite(term, partial(_without_plain_test, axis))):
        tops = np.unique(cuts_for([term], axis.name))
        levels = at(np.append(tops, np.inf).clip(axis.low, axis.high))
        feature = FeatureValues(levels, tops, None, if_missing)
    elif rise := direction(present, column):
        curve = Feature(axis.name).then(lambda numbers: rise * at(numbers))
        feature = FeatureValues(none, none, curve, rise * if_missing)
    else:
        raise Unreadable(f"the term `{show(term)}`, which neither rises nor falls with its column")
    if not np.isfinite([*feature.levels, feature.if_missing]).all():
        remedy = f"if it cannot be blank, add   assume !missing({column_name(axis.name)})"
        raise Unreadable(f"the term `{show(term)}`, which has no value for some inputs; {remedy}")
    return rise, feature


def _without_plain_test(axis: Axis, part: sx.Node) -> sx.Expr | None:
    """A rewrite that drops the tests of a column against constants."""
    is_test = isinstance(part, sx.Compare | sx.InSet) or sx.is_call(part, "missing")
    return sx.TRUE if is_test and isinstance(part, sx.Expr) and is_plain_test(part, axis) else None


def _evaluated(term: sx.Expr, name: str, cells: Floats | pl.Series) -> Floats:
    column = cells if isinstance(cells, pl.Series) else pl.Series(cells, nan_to_null=True)
    values = Table(TableSource(pl.DataFrame([column.alias(name)]))).evaluate(term)
    return np.array(values.cast(pl.Float64).to_numpy())


def _has_exact_constants(equation: sx.Expr) -> bool:
    """Whether the sum itself only adds small round numbers, and multiplies single terms by such."""
    match equation:
        case sx.Number(value):
            return _are_round(np.array([float(value)]))
        case sx.Arithmetic("*", sx.Number(factor), rest) | sx.Arithmetic("*", rest, sx.Number(factor)):
            return _are_round(np.array([float(factor)])) and not isinstance(rest, sx.Arithmetic)
        case sx.Arithmetic(sign, left, right):
            return sign in "+-" and _has_exact_constants(left) and _has_exact_constants(right)
    return True


def _is_round(term: sx.Expr, axis: Axis, weight: Fraction, feature: FeatureValues) -> bool:
    """Whether all the values of a term are small round numbers, and stay small with its weight."""
    values = np.append(feature.levels, feature.if_missing)
    if feature.curve:
        if not axis.is_whole or not isinstance(term, sx.Column):
            return False
        values = np.append(values, [axis.low, axis.high])
    return bool(np.abs(values).max() * abs(weight) < _EXACT_SIZE) and _are_round(values)


def _are_round(numbers: Floats) -> bool:
    return bool(((np.abs(numbers) < _EXACT_SIZE) & (numbers % _EXACT_UNIT == 0)).all())
