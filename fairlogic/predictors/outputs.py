"""From a model's raw answers to `prediction`, `score` and `decision`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairlogic.data.sources import MadeUpSource, Source
from fairlogic.data.table import Table
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.binder import Binder
from fairlogic.language.diagnostics import InputError, Span, closest, counted, error, listing
from fairlogic.language.printer import column_name, show
from fairlogic.language.schema import Kind, column_called
from fairlogic.predictors.protocol import Answers, Predictor


@dataclass(frozen=True, eq=False)
class Outputs:
    """`favourable` is empty where there are no classes; `hints` say why an output is absent."""

    values: dict[sx.Expr, pl.Series]
    favourable: tuple[Any, ...]
    hints: dict[str, str]


@dataclass(frozen=True, eq=False)
class ModelUnderTest:
    """A predictor, with what the policy says about it."""

    predictor: Predictor
    inputs: tuple[str, ...]
    declared: sx.Expr | None
    label: sx.Expr | None
    at: Span | None
    # What the real rows showed, so that later answers are read alike.
    first: Outputs | None = None
    tell: Callable[[str], object] = lambda _: None
    # Inputs that are given one value, whatever a row has.
    fixed: Mapping[str, pl.Series] = field(default_factory=dict)

    def outputs(self, table: Table, with_scores: bool = True) -> Outputs:
        answers = self._ask(table, with_scores)
        prediction, probabilities, classes = answers.prediction, answers.probabilities, self.predictor.classes
        gave_scores = self.first is not None and not self.first.favourable and prediction.dtype.kind == "f"
        if classes is None and probabilities is not None:
            classes = list(range(probabilities.shape[1]))
        elif classes is None and (self.predictor.is_regressor or not _are_classes(prediction) or gave_scores):
            return self._from_scores(prediction.astype(np.float64))
        favourable = self.first.favourable if self.first else ()
        favourable = favourable or self._favourable(classes or _classes_seen(prediction), classes is not None)
        decision = np.isin(prediction, favourable)
        score = decision.astype(np.float64)
        if classes is not None and probabilities is not None:
            score = probabilities[:, [found in favourable for found in classes]].sum(axis=1, dtype=np.float64)
        raw = prediction if answers.raw is None else answers.raw
        return _outputs({"prediction": raw, "score": score, "decision": decision}, favourable)

    def _from_scores(self, scores: NDArray[np.float64]) -> Outputs:
        is_unbounded = self.predictor.is_regressor or scores.min(initial=0) < 0 or scores.max(initial=0) > 1
        if self.first.hints if self.first else is_unbounded:
            hint = "the model gives numbers; say which are favourable:   let decision = prediction >= 10"
            return _outputs({"prediction": scores, "score": scores}, (), decision=hint)
        is_reversed = self.declared is not None and self._favourable([0, 1], is_complete=True) == (0,)
        is_reversed |= self.first is not None and self.first.favourable == (0,)
        score = 1 - scores if is_reversed else scores
        return _outputs({"prediction": scores, "score": score, "decision": score >= 0.5}, ())

    def given(self, table: Table) -> Any:
        """The rows in the form that the predictor takes."""
        if self.fixed:
            constants = (value.new_from_index(0, table.height) for value in self.fixed.values())
            table = Table(MadeUpSource(table.columns(self.inputs).with_columns(constants), table.source))
        if self.predictor.takes == "frame":
            frame, own = table.native(self.inputs), self.predictor.inputs or ()
            renamed = {
                name: other for name in self.inputs if (other := column_called(name, own)) not in (None, name)
            }
            return nw.from_native(frame).rename(renamed).to_native() if renamed else frame
        if self.predictor.takes == "texts":
            return table.column(self.inputs[0]).cast(pl.String).fill_null("").to_list()
        if texts := [name for name in self.inputs if table.kind(name) is Kind.TEXT]:
            hint = "`inputs` after `model` chooses its columns; or give a function that encodes them first"
            raise self._failure(f"takes numbers, but {listing(map(column_name, texts))} is text", hint)
        return np.array([table.column(name).cast(pl.Float64).to_numpy() for name in self.inputs]).T

    def _ask(self, table: Table, with_scores: bool) -> Answers:
        if not table.height:
            return Answers(np.array(self.predictor.classes or [1])[:0])
        size, parts = self.predictor.batch, []
        for start in range(0, table.height, size):
            if start:
                self.tell(f"asking the model: {start:,} of {table.height:,} rows")
            parts.append(self._ask_once(table.sliced(start, size), with_scores))
        fields = zip(*((part.prediction, part.probabilities, part.raw) for part in parts), strict=True)
        whole: list[Any] = [
            None if any(one is None for one in each) else np.concatenate(each) for each in fields
        ]
        return Answers(*whole)

    def _ask_once(self, table: Table, with_scores: bool) -> Answers:
        given = self.given(table)
        try:
            answers = self.predictor.answer(given, with_scores)
        except Exception as failure:
            cause = f"{type(failure).__name__}: {str(failure).strip().partition(chr(10))[0]}"
            columns = listing(map(column_name, self.inputs), 20)
            hint = f"it was given {columns}; `inputs` after `model` chooses them"
            raise self._failure(f"raised {cause}", hint) from failure
        prediction, probabilities = answers.prediction, answers.probabilities
        for values in (prediction, probabilities):
            if values is not None and (
                values.ndim not in (1, 2) or len(values) != table.height or not values.size
            ):
                raise self._failure(f"returned shape {values.shape} for {counted(table.height, 'row')}")
            if values is not None and (is_absent := _absent(values)).any():
                problem = f"gets NaN or no answer from the model {self.predictor.name}"
                raise table.error_in_row(int(is_absent.argmax()), problem)
        if prediction.ndim == 2 and prediction.shape[1] == 1:
            prediction = prediction[:, 0]
        elif prediction.ndim == 2:
            if prediction.dtype.kind != "f" or not np.allclose(prediction.sum(axis=1), 1, atol=1e-3):
                raise self._failure(
                    f"returned shape {prediction.shape}, whose rows are not class probabilities"
                )
            prediction, probabilities = prediction.argmax(axis=1), prediction
        prediction = np.array(prediction.tolist()) if prediction.dtype == object else prediction
        return Answers(prediction, probabilities, answers.raw)

    def _favourable(self, classes: Sequence[Any], is_complete: bool) -> tuple[Any, ...]:
        """Declared, or those that make `label` true, or 1 for a 0/1 model."""
        names = [show(sx.literal(found)) for found in classes]
        if self.declared is not None:
            items = self.declared.items if isinstance(self.declared, sx.Braces) else (self.declared,)
            return tuple(self._declared_class(item, classes, names, is_complete) for item in items)
        is_binary = all(found in (0, 1) for found in classes)
        by_label = self._by_label([0, 1] if is_binary and not isinstance(classes[0], bool) else classes)
        if (
            by_label is not None
            and not (is_binary and len(by_label) != 1)
            and (by_label or len(classes) == 1)
        ):
            return by_label
        if is_binary:
            return (1,)
        hint = f'declare it, as in   model "…" favourable {names[-1]}   (its classes are {listing(names)})'
        raise self._failure("has no known favourable class", hint)

    def _declared_class(
        self, item: sx.Expr, classes: Sequence[Any], names: list[str], is_complete: bool
    ) -> Any:
        if not isinstance(item, sx.Text | sx.Number | sx.Boolean):
            raise error("a class is a number, text in quotes, true or false", item.span)
        value = float(item.value) if isinstance(item, sx.Number) else item.value
        similar = closest(show(item), names)
        # A function that favours nobody never shows its favourable class.
        may_be_unseen = not is_complete and len(classes) == 1 and similar is None
        if value not in classes and not may_be_unseen:
            hint = f"did you mean {similar}?" if similar else f"its classes are {listing(names)}"
            raise error(f"the model {self.predictor.name} has no class {show(item)}", item.span, hint)
        return value

    def _by_label(self, classes: Sequence[Any]) -> tuple[Any, ...] | None:
        """None unless `label` is a test of one column, whose values are of the classes' kind."""
        match self.label:
            case sx.Not(sx.Column()) if isinstance(classes[0], bool):
                pass
            case None:
                return None
            case label:
                kinds = {
                    type(part)
                    for part in sx.walk(label)
                    if isinstance(part, sx.Text | sx.Number | sx.Boolean)
                }
                if kinds != {type(sx.literal(classes[0]))} or sx.is_measured(label):
                    return None
        if len(columns := sx.columns_read(self.label)) != 1:
            return None
        holds = Table(Source(pl.DataFrame({columns[0]: classes}))).evaluate(self.label)
        if holds.dtype != pl.Boolean or (len(classes) > 1 and holds.all()):
            return None
        return tuple(found for found, is_favourable in zip(classes, holds, strict=True) if is_favourable)

    def _failure(self, problem: str, hint: str = "") -> InputError:
        return error(f"the model {self.predictor.name} {problem}", self.at, hint)


def put_under_test(predictor: Predictor, binder: Binder) -> ModelUnderTest:
    """Read `inputs`, `favourable` and `label`. Mistakes in them are left with `binder`."""
    statement, names = binder.program.one(st.Model), binder.schema.names
    label = binder.value(sx.Name("label")) if binder.defines("label") else None
    at = statement.path.span if statement else None
    if statement and statement.inputs:
        inputs = [column_called(name.name, names) or name.name for name in statement.inputs]
        for name in statement.inputs:
            binder.value(sx.Column(name.name, span=name.span))
        if sorted(inputs) == sorted(predictor.inputs or ()):
            inputs = list(predictor.inputs or ())
    elif predictor.inputs is not None:
        # LightGBM writes the spaces in a name as underscores.
        spellings = {name.replace(" ", "_"): name for name in names}
        inputs = [column_called(name, names) or spellings.get(name, name) for name in predictor.inputs]
        if absent := [name for name in inputs if name not in names]:
            message = f"the model {predictor.name} takes columns that the data lacks: {listing(absent)}"
            binder.types.fail(message, at)
    else:
        inputs = [name for name in names if label is None or name not in sx.columns_read(label)]
    if predictor.takes == "texts" and len(inputs) != 1:
        texts = [name for found in binder.families.terms.values() for name in sx.columns_read(found)]
        inputs = list(
            dict.fromkeys(texts or (name for name in inputs if binder.schema.kind(name) is Kind.TEXT))
        )
        if len(inputs) != 1:
            hint = 'name it, as in   model "…" inputs comment'
            binder.types.fail(f"the model {predictor.name} reads one column of text", at, hint)
    return ModelUnderTest(predictor, tuple(inputs), statement.favourable if statement else None, label, at)


def _outputs(values: dict[Any, NDArray[Any]], favourable: tuple[Any, ...], **hints: str) -> Outputs:
    series: dict[sx.Expr, pl.Series] = {sx.Output(name): pl.Series(found) for name, found in values.items()}
    return Outputs(series, favourable, hints)


def _absent(values: NDArray[Any]) -> NDArray[np.bool_]:
    if values.dtype == object:
        cells = values.ravel().tolist()
        is_absent = np.array([not isinstance(v, str | int | float | np.generic) or v != v for v in cells])
    else:
        is_absent = ~np.isfinite(values) if values.dtype.kind == "f" else np.zeros(values.shape, bool)
    return np.asarray(is_absent.reshape(len(values), -1).any(axis=1) if is_absent.any() else is_absent[:0])


def _are_classes(prediction: NDArray[Any]) -> bool:
    return prediction.dtype.kind != "f" or bool(np.isin(prediction, (0, 1)).all())


def _classes_seen(prediction: NDArray[Any]) -> list[Any]:
    seen: list[Any] = np.unique(prediction).tolist()
    if all(found in (0, 1) for found in seen):
        return [False, True] if prediction.dtype == bool else [0, 1]
    return seen
