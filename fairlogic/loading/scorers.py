"""A model or a table's rules, as something that can be asked about inputs that are not in the data."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import polars as pl

from fairlogic.data.rows import Rows
from fairlogic.data.sources import MadeUpSource
from fairlogic.data.table import Table
from fairlogic.hlmrf.options import SolverOptions
from fairlogic.hlmrf.rule_models import table_model
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.language.table_rules import TableRule
from fairlogic.predictors.steadiness import Steadiness
from fairlogic.predictors.under_test import ModelUnderTest


@dataclass(frozen=True, eq=False)
class Scorer:
    """`table` has the real rows, from which the model learns how made-up ones are to be spelled."""

    model: ModelUnderTest | Sequence[TableRule]
    inputs: tuple[str, ...]
    table: Table

    @cached_property
    def for_made_up_rows(self) -> ModelUnderTest:
        assert isinstance(self.model, ModelUnderTest)
        return self.model.for_made_up_rows(self.table)

    def seed_rows(self, table: Table, names: Iterable[str]) -> pl.DataFrame:
        """These columns of `table`, to be changed and then asked about. They include the model's inputs."""
        if isinstance(self.model, ModelUnderTest):
            return self.for_made_up_rows.caller.view.seed_rows(table, dict.fromkeys(names))
        return table.columns(dict.fromkeys(names))

    def known_values(self, name: str) -> list[Any]:
        """The values of an input that the model lists or the rules name, as the policy reads them."""
        if name not in self.inputs:
            return []
        if isinstance(self.model, ModelUnderTest):
            if self.model.caller.view.column(name).known is None:
                return []
            column = self.for_made_up_rows.caller.view.column(name)
            return column.as_tidy(column.known or ())
        return [value for rule in self.model for value in _values_named(rule.guard, sx.Column(name))]

    @property
    def is_random(self) -> bool:
        return isinstance(self.model, ModelUnderTest) and self.model.steadiness is Steadiness.RANDOM

    @property
    def is_steady(self) -> bool:
        return not isinstance(self.model, ModelUnderTest) or self.model.steadiness is Steadiness.STEADY

    def asked(self, frame: pl.DataFrame, with_scores: bool = True) -> Table:
        """These rows, with the outputs for them."""
        table = Table(MadeUpSource(frame))
        if isinstance(self.model, ModelUnderTest):
            # What a library has to say of made-up inputs, it would say thousands of times.
            with warnings.catch_warnings(action="ignore"):
                return table.with_values(self.for_made_up_rows.outputs(table, with_scores))
        alone = table_model(self.model, Rows(table), SolverOptions()).alone
        if alone.solution.status != "optimal":
            hint = "rule such inputs out with `assume`"
            raise error(
                "the rules give no score to some possible inputs: their hard rules conflict", hint=hint
            )
        return table.with_values({sx.SCORE: pl.Series(alone.scores)})

    @property
    def reads_text(self) -> bool:
        return isinstance(self.model, ModelUnderTest) and self.model.predictor.takes == "texts"


def _values_named(formula: sx.Expr, column: sx.Column) -> Iterator[str | float]:
    for part in sx.walk(formula):
        is_equation = isinstance(part, sx.Compare) and part.operators in (("==",), ("!=",))
        if (is_equation or isinstance(part, sx.InSet)) and column in sx.children(part):
            yield from (side.value for side in sx.children(part) if isinstance(side, sx.Text))
            yield from (float(side.value) for side in sx.children(part) if isinstance(side, sx.Number))
