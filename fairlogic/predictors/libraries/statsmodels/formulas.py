"""The terms of a statsmodels formula, from patsy or from formulaic, and the features that they make."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fairlogic.forms.base import Unreadable
from fairlogic.forms.features import Feature
from fairlogic.predictors.libraries.scikit_learn.monotone_steps import FUNCTIONS, through_function
from fairlogic.runtime.arrays import Floats

_OPERATORS: dict[type, Callable[[Floats, float], Floats]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
}
_BY_NAME = {function.__name__: function for function in FUNCTIONS}


@dataclass(frozen=True)
class Factor:
    """One expression of a formula, with its categories if it has some."""

    code: str
    categories: Sequence[Any] | None


def design_of(model: Any) -> Any:
    """What the formula's engine keeps of it, or None if the model has no formula."""
    if not getattr(model, "formula", None):
        return None
    return getattr(model.data, "model_spec", None) or model.data.design_info


def terms_of(design: Any) -> Iterator[tuple[list[Factor], int]]:
    """The factors of each term, with its number of features. The intercept has no factor."""
    if hasattr(design, "factor_infos"):
        for term, place in design.term_slices.items():
            factors = [Factor(own.code, design.factor_infos[own].categories) for own in term.factors]
            yield factors, place.stop - place.start
        return
    for term, _, columns in design.structure:
        codes = [own.expr for own in term.factors if own.expr != "1"]
        states = (design.encoder_state.get(code, (None, {}))[1] for code in codes)
        yield (
            [Factor(code, own.get("categories")) for code, own in zip(codes, states, strict=True)],
            len(columns),
        )


def columns_read(model: Any) -> list[str]:
    """The columns of the training rows that the formula's right side names, in its order."""
    columns = list(model.data.frame)
    factors = (factor for term, _ in terms_of(design_of(model)) for factor in term)
    nodes = (node for factor in factors for node in ast.walk(_parsed(factor.code, columns)))
    return [name for name in dict.fromkeys(map(_column, nodes)) if name in columns and name is not None]


def followed(design: Any, features: Sequence[Feature], rows: Any) -> list[Feature]:
    """A feature for each column of the design matrix, but for the intercept."""
    by_name = dict(zip(rows.columns, features, strict=True))
    made = []
    for factors, width in terms_of(design):
        if len(factors) > 1:
            raise Unreadable(f"the interaction `{':'.join(own.code for own in factors)}`")
        made += [_feature(factor, by_name) for factor in factors] * width
    return made


def listed_column(factor: Factor, columns: Sequence[str]) -> str | None:
    """The column whose own values are the factor's categories, if there is one."""
    name = _column(_unwrapped(factor, columns))
    return name if name in columns and factor.categories is not None else None


def _unwrapped(factor: Factor, columns: Sequence[str]) -> ast.expr:
    node = _parsed(factor.code, columns)
    while isinstance(node, ast.Call) and _column(node.func) in ("C", "I"):
        node = node.args[0]
    return node


def _parsed(code: str, columns: Sequence[str]) -> ast.expr:
    """formulaic writes an odd name bare, or between backticks."""
    if code in columns:
        return ast.Name(code)
    for name in columns:
        code = code.replace(f"`{name}`", f"Q({name!r})")
    return ast.parse(code, mode="eval").body


def _column(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
            return name
    return None


def _feature(factor: Factor, by_name: dict[str, Feature]) -> Feature:
    def rising(node: ast.expr) -> Feature:
        """An expression of one column that never falls."""
        if (name := _column(node)) in by_name:
            return by_name[name]
        match node:
            case ast.Call(ast.Name("I"), [inner]):
                return rising(inner)
            case ast.Call(ast.Attribute(ast.Name("np" | "numpy"), name) | ast.Name(name), [inner], []) if (
                name in _BY_NAME
            ):
                return through_function(rising(inner), _BY_NAME[name], np.float64)
            case ast.BinOp(ast.Constant() as number, ast.Add() | ast.Mult() as sign, inner):
                return (
                    rising(ast.BinOp(inner, sign, number))
                    if not isinstance(inner, ast.Constant)
                    else refused()
                )
            case ast.BinOp(inner, sign, ast.Constant(int(number) | float(number))) if (
                type(sign) in _OPERATORS and number > 0
            ):
                return rising(inner).then(partial(_with_constant, _OPERATORS[type(sign)], number))
        return refused()

    def refused() -> Feature:
        raise Unreadable(f"the term `{factor.code}`")

    node = _unwrapped(factor, list(by_name))
    if name := listed_column(factor, list(by_name)):
        return replace(by_name[name], categories=np.array(factor.categories, object).tolist(), is_raw=False)
    match node:
        case ast.Compare(inner, [_], [ast.Constant(int(number) | float(number))]):
            return rising(inner).in_bins(np.array([np.nextafter(number, -np.inf), number]))
        case ast.Compare(inner, [_], [ast.Constant(str(text))]) if (name := _column(inner)) in by_name:
            return replace(by_name[name], categories=[text], is_raw=False)
    return rising(node) if factor.categories is None else refused()


def _with_constant(operation: Callable[[Floats, float], Floats], number: float, values: Floats) -> Floats:
    return operation(values, number)
