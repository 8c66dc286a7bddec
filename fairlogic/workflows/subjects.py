"""A model or a table's rules, as something that can be asked about inputs that are not in the data."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from fairlogic.data.rows import Rows
from fairlogic.data.sources import MadeUpSource, Source
from fairlogic.data.table import Table
from fairlogic.hlmrf.effort import Effort
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.language.table_rules import TableRule
from fairlogic.predictors.outputs import ModelUnderTest
from fairlogic.workflows.rule_models import table_model


@dataclass(frozen=True, eq=False)
class Subject:
    """`like` is the real data, in whose kind of frame the model is asked."""

    model: ModelUnderTest | Sequence[TableRule]
    inputs: tuple[str, ...]
    like: Source

    def asked(self, frame: pl.DataFrame, with_scores: bool = True) -> Table:
        """These rows, with the outputs for them."""
        table = Table(MadeUpSource(frame, self.like))
        if isinstance(self.model, ModelUnderTest):
            # What a library has to say of made-up inputs, it would say thousands of times.
            with warnings.catch_warnings(action="ignore"):
                return table.with_values(self.model.outputs(table, with_scores).values)
        alone = table_model(self.model, Rows(table), Effort()).alone
        if alone.solution.status != "optimal":
            hint = "rule such inputs out with `assume`"
            raise error(
                "the rules give no score to some possible inputs: their hard rules conflict", hint=hint
            )
        return table.with_values({sx.SCORE: pl.Series(alone.scores)})

    @property
    def reads_text(self) -> bool:
        return isinstance(self.model, ModelUnderTest) and self.model.predictor.takes == "texts"
