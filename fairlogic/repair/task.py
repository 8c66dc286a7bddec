"""What every method of `repair` works on: a policy, its model, and its labelled rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairlogic.auditing.searching import rate_on_rows
from fairlogic.data.sources import MadeUpSource
from fairlogic.data.splits import split
from fairlogic.data.table import Table
from fairlogic.evaluation.binding import bind_lines
from fairlogic.evaluation.dependence import (
    Probe,
    attributes_in,
    dependences_in,
    on_real_rows,
    sensitive_dependence,
)
from fairlogic.evaluation.requirements import judge_lines
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error
from fairlogic.language.lines import Line
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.measures.accuracy import area_under_roc
from fairlogic.measures.findings import Finding
from fairlogic.predictors.library import adapt
from fairlogic.predictors.losses import Loss
from fairlogic.predictors.retraining import Examples, loss_of, retrained, retraining_of
from fairlogic.results.repair import Fit, Standing
from fairlogic.runtime.arrays import Flags, Floats

_JUDGING = 0.2
_CHOOSING = 0.15
_FEWEST_ROWS = 50
_MOST_BIAS = 0.25
# The rounds go on until the lines hold at this level on the rows that choose.
_CHOOSING_CONFIDENCE = Fraction(80, 100)


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Rows, each with its class and its weight."""

    rows: pl.DataFrame
    classes: NDArray[Any]
    weights: Floats

    def __add__(self, other: TrainingSet) -> TrainingSet:
        # Made-up rows have none of the further columns that carry a real row's own cells.
        shared = [cells for cells in other.rows if cells.name in self.rows.columns]
        rows = pl.concat([self.rows, pl.DataFrame(shared)], how="diagonal_relaxed")
        return TrainingSet(
            rows, np.concatenate([self.classes, other.classes]), np.concatenate([self.weights, other.weights])
        )

    def at(self, rows: NDArray[Any]) -> TrainingSet:
        """The rows at these positions."""
        return TrainingSet(self.rows[rows], self.classes[rows], self.weights[rows])

    def made_up(self, rows: pl.DataFrame, classes: NDArray[Any]) -> TrainingSet:
        """A set of made-up rows, each with this set's mean weight."""
        return TrainingSet(rows, classes, np.full(rows.height, self.weights.mean()))


def is_about_groups(line: Line) -> bool:
    """Whether the line measures the model's outcomes, and not what they depend on."""
    return line.reads_model and not dependences_in(line.parts)


def decisions_of(loaded: LoadedPolicy, decision: sx.Expr | None = None) -> Flags:
    """The policy's own decision for each row, or another one. An unknown one is a refusal."""
    formula = on_real_rows(decision or loaded.formula(sx.Name("decision")), loaded)
    return loaded.rows.table.evaluate(formula).cast(pl.Boolean).fill_null(False).to_numpy()


def values_of(loaded: LoadedPolicy) -> Floats:
    """A regressor's value for each row."""
    return np.asarray(loaded.rows.table.evaluate(sx.SCORE).to_numpy(), np.float64)


class RepairTask:
    """Trains copies of a policy's model, and judges them.

    The labelled rows are split into those that train, those that choose among models, and those that judge.
    """

    def __init__(self, loaded: LoadedPolicy) -> None:
        self.loaded = loaded
        self.model = loaded.require_model().for_made_up_rows
        self.rng = np.random.default_rng(loaded.context.seed)
        # The model libraries take no larger seed.
        self.seed = loaded.context.seed % 2**31
        self.probe = _probe_of(loaded)
        table = loaded.rows.table
        # None for a classifier.
        self.loss = None if self.model.reading.classes else loss_of(self.model.predictor)
        # As with `let decision = score < 0.2`, where the score is a risk.
        self.is_reversed = not self.loss and _is_reversed(loaded)
        self.labels: NDArray[Any]
        if self.loss:
            self.classes, is_known = _true_values(loaded, self.loss)
            self.labels = self.classes
        else:
            labels = table.evaluate(loaded.formula(sx.Name("label")))
            self.labels = labels.fill_null(False).to_numpy()
            self.classes, is_known = self._true_classes(labels)
        labelled = self.rng.permutation(np.flatnonzero(is_known & (loaded.rows.weights() > 0)))
        if len(labelled) < _FEWEST_ROWS or len(set(self.classes[labelled].tolist())) < 2:
            kinds = "with different values" if self.loss else "of both classes"
            raise error(
                f"`repair` needs {_FEWEST_ROWS} labelled rows or more, {kinds}; there are {len(labelled)}"
            )
        parts = split(labelled, (_JUDGING, _JUDGING + _CHOOSING), loaded.rows.units())
        if not all(map(len, parts)):
            raise error("`repair` needs more units, to train on some and to judge on others")
        self.judging, self.choosing, self.training = (
            np.isin(np.arange(table.height), rows) for rows in parts
        )
        rows = loaded.require_model().seed_rows(table, self.model.inputs)
        self.training_set = TrainingSet(rows, self.classes, loaded.rows.weights()).at(
            np.flatnonzero(self.training)
        )
        self._fixed_findings = self._findings_about_data()
        self._class_weights = None
        if not loaded.rows.weighting and not self.loss:
            self._class_weights = retraining_of(self.model.predictor).class_weights(
                self.model.predictor, self.training_set.classes
            )

    @property
    def is_binary(self) -> bool:
        """Whether the model has two classes, of which one is favourable."""
        return len(self.model.reading.classes) == 2 and len(self.model.favourable) == 1

    @property
    def classes_by_label(self) -> NDArray[Any]:
        """The class of a binary model for a false label, and that for a true one."""
        classes = sorted(self.model.reading.classes, key=lambda name: name in self.model.favourable)
        return np.array(classes[::-1] if self.is_reversed else classes)

    def _true_classes(self, labels: pl.Series) -> tuple[NDArray[Any], Flags]:
        """What the model should have said of each row, and where that is known."""
        if self.is_binary:
            return self.classes_by_label[self.labels.astype(np.int64)], labels.is_not_null().to_numpy()
        classes = self.model.reading.classes
        names = sx.columns_read(self.loaded.formula(sx.Name("label")))
        cells = self.loaded.rows.table.columns(names).to_series()
        if len(names) != 1 or not set(cells.drop_nulls().to_list()) <= set(classes):
            raise error(
                "the model has more than two classes, so `label` must test the one column that holds them"
            )
        return np.array(cells.fill_null(classes[0]).to_list()), cells.is_not_null().to_numpy()

    def _findings_about_data(self) -> dict[int, Finding]:
        """Those of lines such as `count(g) >= 500`, which are about all the rows whatever the model."""
        lines = {position: line for position, line in enumerate(self.loaded.lines) if not line.reads_model}
        findings, _ = judge_lines(list(lines.values()), self.loaded, self.loaded.rows)
        return dict(zip(lines, findings, strict=True))

    # Training

    def given(self, rows: pl.DataFrame) -> Any:
        """Seed rows in the form that the model takes."""
        return self.model.caller.given(Table(MadeUpSource(rows)))

    def train(self, training_set: TrainingSet) -> Any:
        """A copy of the model, trained on these rows."""
        self.loaded.context.progress(f"training on {training_set.rows.height:,} rows")
        weights = training_set.weights / training_set.weights.mean() if self.loaded.rows.weighting else None
        examples = Examples(self.given(training_set.rows), training_set.classes, weights, self.seed)
        return self.fitted(examples)

    def fitted(self, examples: Examples) -> Any:
        """A copy of the model, trained on `examples` under the class weights that its file shows."""
        if self._class_weights is not None:
            weights = self._class_weights[examples.classes.astype(np.int64)]
            examples = replace(
                examples, weights=weights * (1 if examples.weights is None else examples.weights)
            )
        return retrained(self.model.predictor, self.model.reading, examples)

    # Judging

    def under(self, model: Any, kept: Flags | None, fixed: Mapping[str, Any] | None = None) -> LoadedPolicy:
        """The policy under a model, on some of the rows or on all."""
        loaded = self.loaded
        table = replace(loaded.rows.table, derived={})
        rows = replace(loaded.rows, table=table if kept is None else table.keeping(pl.Series(kept)))
        predictor = self.model.predictor
        if model is not predictor.model:
            # The given model keeps its own predictor, which knows how its file is served.
            predictor = adapt(model, predictor.name)
        under_test = replace(self.model.with_predictor(predictor), fixed=fixed or {})
        # `--seconds` ends the rounds; it must not cut the measuring short.
        return bind_lines(
            replace(loaded, row_set=rows, context=loaded.context.untimed()).with_model(under_test)
        )

    def judge(self, model: Any) -> Standing:
        """How a model does on the rows that choose."""
        return self.standing(model, self.choosing, margin=_CHOOSING_CONFIDENCE)

    def judge_widely(self, model: Any) -> Standing:
        """The same with its lines judged on the rows that train too, for a model that does not memorise."""
        standing = self.standing(model, self.training | self.choosing, margin=_CHOOSING_CONFIDENCE)
        return replace(standing, accuracy=self.accuracy(model, self.choosing))

    def accuracy(self, model: Any, kept: Flags) -> float:
        """A classifier's, on some of the rows."""
        loaded = self.under(model, kept)
        return float(
            np.average(self._is_right(loaded, kept, decisions_of(loaded)), weights=loaded.rows.weights())
        )

    def _is_right(self, loaded: LoadedPolicy, kept: Flags, decisions: Flags) -> Flags:
        if self.is_binary:
            return np.asarray(decisions == self.labels[kept])
        predictions = loaded.rows.table.evaluate(sx.Output("prediction")).to_numpy()
        return np.asarray(self.model.reading.predicted_classes(predictions) == self.classes[kept])

    def standing(
        self, model: Any, kept: Flags, fixed: Mapping[str, Any] | None = None, margin: Fraction | None = None
    ) -> Standing:
        """How a model does on some of the rows. With a `margin`, its lines are judged at that level."""
        loaded = self.under(model, kept, fixed)
        lines = [line.with_room(margin) if margin else line for line in loaded.lines]
        rate = rate_on_rows(Probe.of(self.probe.node, loaded)) if self.probe else None
        return replace(self.measured(loaded, kept, lines), rate=rate)

    def measured(
        self, loaded: LoadedPolicy, kept: Flags, lines: Sequence[Line], decision: sx.Expr | None = None
    ) -> Standing:
        """The figures of the policy's model, under its own decision or another. It has the `kept` rows."""
        weights = loaded.rows.weights()
        labels = self.labels[kept]
        moving = [line for position, line in enumerate(lines) if position not in self._fixed_findings]
        findings = iter(judge_lines(moving, loaded, loaded.rows)[0])
        standing = partial(
            Standing,
            model=loaded.require_model().model.predictor.model,
            rows=loaded.rows.table.height,
            findings=[self._fixed_findings.get(position) or next(findings) for position in range(len(lines))],
        )
        if self.loss:
            values = values_of(loaded)
            mean = float(np.average(values, weights=weights))
            fit = Fit(self.loss.name, self.loss.error(labels, values, weights), mean)
            return standing(accuracy=self.loss.explained(labels, values, weights), fit=fit)
        decisions = decisions_of(loaded, decision)
        return standing(
            accuracy=float(np.average(self._is_right(loaded, kept, decisions), weights=weights)),
            auc=area_under_roc(self.merits(loaded), labels, weights),
            selection_rate=float(np.average(decisions, weights=weights)),
        )

    def merits(self, loaded: LoadedPolicy) -> Floats:
        """The model's scores, turned so that higher ones are approved."""
        scores = loaded.rows.table.evaluate(sx.SCORE).to_numpy()
        return np.asarray(-scores if self.is_reversed else scores)


def _true_values(loaded: LoadedPolicy, loss: Loss) -> tuple[Floats, Flags]:
    """What a regressor should have said of each row, and where that is known."""
    labels = loaded.rows.table.evaluate(loaded.value(sx.Name("label")))
    hint = "let `label` be the amount that it was trained to predict, as in   let label = claims"
    if not labels.dtype.is_numeric():
        raise error("the model is a regressor, and `label` is no number", hint=hint)
    values = labels.cast(pl.Float64).to_numpy()
    is_known = np.isfinite(values)
    if is_known.any() and not loss.allows(values[is_known]):
        raise error(f"`label` is {values[is_known].min():g} in some row, which has no {loss.name}", hint=hint)
    if is_known.any():
        _check_scale(
            values[is_known], values_of(loaded)[is_known], loaded.rows.weights()[is_known], loss, hint
        )
    return np.where(is_known, values, 0.0), is_known


def _check_scale(labels: Floats, predictions: Floats, weights: Floats, loss: Loss, hint: str) -> None:
    """A model of logarithms, or of rates, would come back on the label's scale."""
    label, prediction = (float(np.average(own, weights=weights)) for own in (labels, predictions))
    if abs(prediction - label) > _MOST_BIAS * abs(label) and loss.explained(labels, predictions, weights) < 0:
        problem = f"the model predicts {prediction:.4g} on average, and `label` is {label:.4g}"
        raise error(f"{problem}, so the two are on different scales", hint=hint)


def _probe_of(loaded: LoadedPolicy) -> Probe | None:
    """The probe for the columns that `depends_on` names, or else for the sensitive ones, if any."""
    named = attributes_in(part for line in loaded.lines for part in line.parts)
    shown = [attribute for attribute in loaded.sensitive if not sx.contains(attribute, sx.Probable)]
    if loaded.attributes and not named and not shown:
        return None
    if not named and not loaded.binder().defines("decision"):
        return None
    named = named or [name for attribute in shown for name in sx.columns_read(attribute)]
    return Probe.of(sensitive_dependence(loaded, named), loaded)


def _is_reversed(loaded: LoadedPolicy) -> bool:
    decisions = decisions_of(loaded)
    scores = loaded.rows.table.evaluate(sx.SCORE).to_numpy()
    return bool(0 < decisions.mean() < 1 and scores[decisions].mean() < scores[~decisions].mean())
