"""Trains the user's kind of model towards a target for each row, blind to what it must not see."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairlogic.constraints.effects import Decided, Mean
from fairlogic.constraints.tangents import is_steerable
from fairlogic.evaluation.dependence import attributes_in
from fairlogic.evaluation.recodings import ties_of
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.language.lines import Line
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.blindness import Blindness
from fairlogic.measures.counting.lines import expand_lines
from fairlogic.measures.expansion import Expansion
from fairlogic.measures.memberships import has_order
from fairlogic.predictors.retraining import Examples
from fairlogic.repair.task import RepairTask, decisions_of, values_of
from fairlogic.repair.twins import TwinRows
from fairlogic.runtime.arrays import Flags, Floats, Indices
from fairlogic.runtime.context import SpentError
from fairlogic.subgroups.finder import SubgroupFinder

if TYPE_CHECKING:
    from fairlogic.repair.cross_fitting import CrossFitEstimator


def blindness_of(loaded: LoadedPolicy, is_group_aware: bool) -> Blindness:
    """What the new model must not see. Even a group-aware one is blind to what a `depends_on` names."""
    names = attributes_in(part for line in loaded.lines if line.bounds for part in line.parts)
    revealing = []
    if not is_group_aware:
        names += [name for attribute in loaded.sensitive for name in sx.columns_read(attribute)]
        revealing = loaded.revealing_values()
    names += [recoding.input for recoding in ties_of(loaded, list(dict.fromkeys(names))).recodings]
    return Blindness.of((name for name in names if name in loaded.model_inputs), revealing, loaded.rows.table)


def steered_lines(loaded: LoadedPolicy) -> list[Line]:
    """The requirements that `reweigh` can aim at, each over the real rows."""
    lines = []
    for line in loaded.lines:
        if isinstance(line.statement, st.Require) and line.penalty is None and is_steerable(line):
            scope = replace(line.statement.scope, population=None)
            lines.append(replace(line, statement=replace(line.statement, scope=scope)))
    return lines


class Retrainer:
    """The user's kind of model, with the rows that train and choose."""

    def __init__(self, task: RepairTask, blindness: Blindness) -> None:
        self._task = task
        self._blindness = blindness
        self._twins = TwinRows(task, blindness)
        self._kept = task.training | task.choosing
        self._loaded = loaded = task.under(task.model.predictor.model, self._kept)
        self._context = task.loaded.context
        self._rows = loaded.require_model().seed_rows(loaded.rows.table, loaded.model_inputs)
        self.weights = loaded.rows.weights()
        self.labels = task.labels[self._kept]
        self.is_choosing = task.choosing[self._kept]
        self.judging_rows = int(task.judging.sum())
        if len(blindness.hidden) == len(loaded.model_inputs):
            raise error(
                "the model reads nothing but sensitive attributes, so no blind model can be made of it"
            )

    def approved_share(self) -> tuple[float, bool]:
        """The share of rows that the given classifier approves, and whether the policy fixes that share."""
        share = float(np.average(decisions_of(self._loaded), weights=self.weights))
        return share, sx.contains(self._loaded.formula(sx.Name("decision")), sx.Measure)

    def values(self) -> Floats:
        """The given regressor's."""
        return values_of(self._loaded)

    def _checkpoint(self) -> None:
        if not self._context.seconds_left:
            raise SpentError

    @cached_property
    def _estimator(self) -> CrossFitEstimator:
        from fairlogic.repair.cross_fitting import CrossFitEstimator

        table = self._loaded.rows.table
        inputs = self._blindness.seen(table, self._loaded.model_inputs)
        is_ordered = None
        if not self._loaded.require_model().reads_text:
            is_ordered = {values.name: has_order(sx.Column(values.name), values, table) for values in inputs}
        units = self._loaded.rows.units()
        return CrossFitEstimator(inputs, is_ordered, self.weights, units, self._task.seed, self._checkpoint)

    def expected(self, values: Floats, reads: Mean | None = None) -> Floats:
        """For each row, the mean of `values` among rows that the model may not tell from it."""
        unseen = {*self._blindness.hidden, *self._blindness.together}
        if (
            reads
            and set(sx.columns_read(sx.And((reads.of, reads.given))))
            <= set(self._loaded.model_inputs) - unseen
        ):
            return values
        self._context.progress("estimating what each decision costs")
        return self._estimator.expected(values)

    def train(self, targets: Floats, is_learned: Flags) -> Any:
        """A model that gives these chances of the label, as nearly as it can learn them from some rows."""
        learned = np.flatnonzero(is_learned)
        weights = self.weights[learned] / self.weights[learned].mean()
        by_label = np.concatenate([weights * (1 - targets[learned]), weights * targets[learned]])
        classes = np.repeat(self._task.classes_by_label, len(learned))
        return self._fitted(np.tile(learned, 2), classes, by_label, is_soft=True)

    def train_on_values(self, values: Floats, is_learned: Flags) -> Any:
        """A regressor that learns these in place of some rows' labels."""
        learned = np.flatnonzero(is_learned)
        weights = self.weights[learned] / self.weights[learned].mean()
        return self._fitted(learned, values[learned], weights if np.ptp(weights) else None, is_soft=False)

    def _fitted(self, rows: Indices, classes: NDArray[Any], weights: Floats | None, is_soft: bool) -> Any:
        self._checkpoint()
        self._context.progress(f"training on {len(np.unique(rows)):,} reweighed rows")
        given = self._task.given(self._rows[rows])
        twins = self._twins.for_training
        model = self._task.fitted(Examples(given, classes, weights, self._task.seed, is_soft, twins))
        self._twins.check_on_pairs(model)
        return model

    def evaluate(self, model: Any, step: float) -> tuple[Floats, Decided]:
        """A regressor's value for each row, and the rows with values `step` apart around those."""
        loaded = self._task.under(model, self._kept)
        values = values_of(loaded)
        lower = pl.Series(np.round(values / step * 1024) / 1024 - 0.5) * step
        raised, lowered = (
            loaded.rows.table.with_values({sx.Output("prediction"): own, sx.SCORE: own})
            for own in (lower + step, lower)
        )
        return values, Decided(loaded.rows, raised, lowered)

    def decide(self, model: Any) -> tuple[Flags, Decided]:
        """A model's decision for each row, and the rows with its outputs."""
        loaded = self._task.under(model, self._kept)
        merits = self._task.merits(loaded)
        prediction = sx.Output("prediction")
        scores = pl.Series([1.0, 0.0] if self._task.is_reversed else [0.0, 1.0])
        outputs: dict[sx.Expr, pl.Series] = {
            prediction: loaded.rows.table.evaluate(prediction)[[int(merits.argmin()), int(merits.argmax())]],
            sx.SCORE: scores,
            sx.Output("decision"): scores > 0.5,
        }
        return decisions_of(loaded), Decided.of(loaded.rows, outputs)

    def expand(self, decided: Decided) -> Sequence[Expansion]:
        """The lines that can be steered, over these rows."""
        lines = [line.without_interval if line.is_searched else line for line in steered_lines(self._loaded)]
        return expand_lines(lines, decided.rows, finder=SubgroupFinder(self._context.untimed()))
