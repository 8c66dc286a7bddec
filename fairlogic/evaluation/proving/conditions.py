"""What `verify` states, as the claims that `check` and `recheck` prove: its conditions and its effects."""

from __future__ import annotations

from typing import Any, Literal

import numpy as np
import polars as pl

from fairlogic.data.table import Table
from fairlogic.evaluation.proving.model import ProofModel
from fairlogic.evaluation.proving.reading import needs_precision
from fairlogic.language import syntax as sx
from fairlogic.language.parser import parse_expression
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.runtime.arrays import Flags

Kind = Literal["box", "margin"]
_OUTPUTS = ("score", "prediction")


def as_columns(text: str, names: tuple[str, ...] = ()) -> sx.Expr:
    """A formula as the engines print it, in which every name but these is a column."""

    def column(part: sx.Node) -> sx.Expr | None:
        is_column = isinstance(part, sx.Name) and part.name not in names
        return sx.Column(part.name, backticks=False) if is_column and isinstance(part, sx.Name) else None

    return sx.rewrite(parse_expression(text), column)


def as_written(text: str, loaded: LoadedPolicy, has_outputs: bool = True) -> sx.Expr:
    """A printed condition. Its names are columns, but for the model's outputs and `missing(inputs)`."""
    outputs = _OUTPUTS if has_outputs else ()
    return as_columns(text, outputs if "inputs" in loaded.rows.table.names else (*outputs, "inputs"))


def with_backticks(formula: sx.Expr, loaded: LoadedPolicy) -> sx.Expr:
    """The formula with backticks around each column whose bare name would mean something else."""
    taken = {*_OUTPUTS, "decision", *(name for name, arity in loaded.program.definitions if not arity)}
    return sx.rewrite(
        formula,
        lambda part: sx.Column(part.name) if isinstance(part, sx.Column) and part.name in taken else None,
    )


def kind_of(formula: sx.Expr, model: ProofModel) -> Kind:
    """A bound condition is a margin if it tests the model's output, and otherwise a box."""
    return "margin" if sx.contains(model.cuts.named(formula), sx.Output) else "box"


def domain_of(
    question: sx.DependsOn, model: ProofModel, loaded: LoadedPolicy, bounds_differences: bool
) -> list[sx.Expr]:
    """The inputs that all the proofs of one run cover. A margin and an effect each bound a difference."""
    return (
        model.precise if bounds_differences or needs_precision(question, model, loaded) else model
    ).formulas()


def covered_by(formula: sx.Expr, model: ProofModel, scored: Table, is_inside: Flags) -> Flags:
    """The rows that meet a bound condition, among those that are inside the domain but for their attributes.

    A margin is about the row's own score, so its attributes must be inside too.
    """
    if kind_of(formula, model) == "margin":
        is_inside = is_inside & model.has(scored.columns(model.domain.columns), ())
    return np.asarray(scored.evaluate(formula).cast(pl.Boolean).fill_null(False).to_numpy() & is_inside)


def as_stored(proofs: tuple[Any, ...]) -> Any:
    """The proofs of a condition or of an effect, which nearly always has just one."""
    return proofs[0] if len(proofs) == 1 else list(proofs)


def as_listed(stored: Any) -> list[Any]:
    """What `as_stored` was given."""
    return stored if isinstance(stored, list) else [stored]
