"""Finds a policy that reads `prediction` as what it is not: a class as a chance, or a risk as a merit."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from fairlogic.data.sources import TableSource
from fairlogic.data.table import Table
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, listing, refusal
from fairlogic.language.lines import MIRRORED, Line
from fairlogic.language.printer import show
from fairlogic.predictors.favourable import class_names
from fairlogic.predictors.outputs import OutputReading

_PREDICTION = sx.Output("prediction")


def cuts_of_classes(node: sx.Node, reading: OutputReading, is_decision: bool = False) -> Iterator[Diagnostic]:
    """A refusal for each cut that takes a chance for points, or a class for a chance.

    In the decision, arithmetic with a class does so too.
    """
    for side, _, other in _cuts(node) if reading.gives_chances and not is_decision else ():
        if side == sx.SCORE and isinstance(other, sx.Number) and other.value > 2:
            message = f"`score` lies from 0 to 1, so it cannot reach the cut at {show(other)}"
            yield refusal(Code.UNREACHABLE_CUT, message, hint="cut it at a probability, as in   score >= 0.5")
    classes = reading.classes
    if not reading.predicts_class or not classes or any(isinstance(class_, str) for class_ in classes):
        return
    # A function's whole numbers may be points, of which the rows show only some.
    is_complete = reading.favour is None or classes == (0, 1)
    for side, _, other in _cuts(node):
        if side == _PREDICTION and isinstance(other, sx.Number):
            is_chance = 0 < other.value < 1 and other.value * 2 != 1 and other.value not in classes
            is_wrong = is_complete and (is_chance or not min(classes) <= other.value <= max(classes))
        else:
            is_wrong = is_decision and is_complete and len(classes) == 2 and _computes_with_prediction(side)
        if is_wrong:
            message = f"`prediction` is the model's class ({listing(class_names(classes))}), and not a chance"
            hint = "cut `score`, which is the chance of the favourable class, as in   score >= 0.9"
            yield refusal(Code.UNREACHABLE_CUT, message, hint=hint)


def bounds_in_points(line: Line, reading: OutputReading) -> Iterator[Diagnostic]:
    """A refusal for a bound that no mean or gap of chances could pass."""
    if reading.gives_chances and line.measures and _is_of_chances(line.measures[0]):
        for bound in (own for own in line.bounds if abs(own.value) >= 2):
            message = f"`score` lies from 0 to 1, so a bound of {float(bound.value):g} says nothing of it"
            hint = (
                "bound it as a probability or, for a scorecard's points, write   gives values   after `model`"
            )
            yield refusal(Code.UNREACHABLE_CUT, message, line.statement.span, hint)


def _is_of_chances(node: sx.Expr) -> bool:
    """Whether it is the score, an average of it, or a gap between such."""
    match node:
        case sx.Measure("mean" | "median" | "quantile" | "sd" | "adjusted_gap", of):
            return _is_of_chances(of)
        case sx.Arithmetic("-") | sx.Call("abs" | "min" | "max"):
            return all(map(_is_of_chances, sx.operands(node)))
    return node == sx.SCORE


def contradictions(decision: sx.Expr, reading: OutputReading) -> Iterator[Diagnostic]:
    """A refusal for each test in the decision that only an unfavourable `prediction` meets."""
    for test in sx.conjuncts(decision) if reading.favourable else ():
        if reading.predicts_class and _is_about_prediction_alone(test):
            favourable = Table(TableSource(pl.DataFrame({"class": reading.favourable})))
            is_opposed = not favourable.evaluate(sx.substitute(test, {_PREDICTION: sx.Column("class")})).any()
            hint = "leave out `let decision`, or name the same class in both"
        else:
            signs = {sign[0] for side, sign, _ in _cuts(test) if side == _PREDICTION}
            is_high = isinstance(test, sx.Compare) and signs == {">"}
            is_opposed = is_high and not reading.predicts_class and reading.favourable == (0,)
            hint = "low numbers are then the favourable ones, so cut as in   prediction < 0.3"
        if is_opposed:
            names = listing(class_names(reading.favourable or ()))
            message = f"the favourable class is {names}, but `decision` favours the other side"
            yield refusal(Code.OPPOSES_FAVOURABLE, message, hint=hint)


def _cuts(node: sx.Node) -> Iterator[tuple[sx.Expr, str, sx.Expr]]:
    """The sides and the sign of each test of order, both ways round."""
    for test in (part for part in sx.walk(node) if isinstance(part, sx.Compare)):
        for left, sign, right in test.pairs():
            if sign[0] in "<>":
                yield left, sign, right
                yield right, MIRRORED[sign], left


def _computes_with_prediction(node: sx.Node) -> bool:
    is_test = isinstance(node, sx.Compare | sx.InSet)
    return node == _PREDICTION or (not is_test and any(map(_computes_with_prediction, sx.children(node))))


def _is_about_prediction_alone(test: sx.Expr) -> bool:
    outputs = {part for part in sx.walk(test) if isinstance(part, sx.Output)}
    return outputs == {_PREDICTION} and not sx.columns_read(test) and not sx.is_measured(test)
