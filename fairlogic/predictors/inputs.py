"""Which of a table's columns a model reads, and in which order."""

from __future__ import annotations

import re
from collections.abc import Sequence

from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.binder import Binder
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Span, diagnose, listing
from fairlogic.language.printer import column_name
from fairlogic.language.schema import Kind, column_called
from fairlogic.predictors.input_order import are_positions, order_hint
from fairlogic.predictors.protocol import Predictor, packages_of
from fairlogic.predictors.scikit_parts import reads_by_position


def model_inputs(predictor: Predictor, binder: Binder, label: sx.Expr | None) -> list[str]:
    """Those declared, else those that the model names, else all that `label` does not read.

    Mistakes and warnings are left with `binder`.
    """
    statement = binder.program.one(st.Model)
    at = (statement.path or statement).span if statement else None
    names = binder.schema.names
    named = [_column_for(name, names) for name in predictor.inputs or ()]
    unlabelled = [name for name in names if label is None or name not in sx.columns_read(label)]
    if statement and statement.inputs:
        for written in statement.inputs:
            binder.value(sx.Column(written.name, span=written.span))
        declared = [column_called(written.name, names) or written.name for written in statement.inputs]
        inputs = _in_model_order(declared, named, predictor, binder, at)
    elif named:
        inputs = named
        if absent := [name for name in inputs if name not in names]:
            message = f"the model {predictor.name} takes columns that the data lacks: {listing(absent)}"
            hint = order_hint(unlabelled) if are_positions(named) else ""
            binder.types.fail(message, at, hint)
    else:
        inputs = unlabelled
    if predictor.takes == "texts" and len(inputs) != 1:
        return _text_input(inputs, predictor, binder, at)
    return inputs


def _column_for(name: str, names: Sequence[str]) -> str:
    """The table's column that a model calls `name`. LightGBM and skl2onnx write marks as underscores."""
    underscored = {
        spelling: actual
        for actual in names
        for spelling in (actual.replace(" ", "_"), re.sub(r"\W", "_", actual))
    }
    return column_called(name, names) or underscored.get(column_called(name, list(underscored)) or "", name)


def _in_model_order(
    declared: list[str], named: list[str], predictor: Predictor, binder: Binder, at: Span | None
) -> list[str]:
    """Declared inputs that the model names go in its order. Others stand for its own by their position."""
    if not named:
        return declared
    if set(declared) <= set(named):
        return [name for name in named if name in declared]
    model = getattr(predictor.model, "__self__", predictor.model)
    if reads_by_position(model) or "statsmodels" in packages_of(model) or are_positions(named):
        pairs = [(given, actual) for given, actual in zip(declared, named, strict=False) if given != actual]
        message = f"the model {predictor.name} takes {listing(map(column_name, named), 50)}, in this order"
        if len(declared) != len(named) or any(given in named for given, _ in pairs):
            binder.types.fail(message, at, "let `inputs` list one column for each, in that order")
        elif not are_positions(named):
            renamed = listing(f"{column_name(given)} for {column_name(actual)}" for given, actual in pairs)
            note = diagnose(Code.INPUTS_RENAMED, f"{message}; it is given {renamed}", at, inputs=declared)
            binder.types.diagnostics.append(note)
    return declared


def _text_input(inputs: list[str], predictor: Predictor, binder: Binder, at: Span | None) -> list[str]:
    """The column with the identity terms, or else the only column of text."""
    texts = [name for formula in binder.families.terms.values() for name in sx.columns_read(formula)]
    texts = list(dict.fromkeys(texts or (name for name in inputs if binder.schema.kind(name) is Kind.TEXT)))
    if len(texts) != 1:
        hint = 'name it, as in   model "…" inputs comment'
        binder.types.fail(f"the model {predictor.name} reads one column of text", at, hint)
    return texts
