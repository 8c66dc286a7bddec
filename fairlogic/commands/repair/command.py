"""`repair`: train a model again until the policy holds, or stops improving."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from fairlogic.commands.mine import mined
from fairlogic.commands.options import MineOptions, RepairOptions
from fairlogic.commands.search import rate_on_rows
from fairlogic.data.output import check_outputs, write_files
from fairlogic.data.sources import MadeUpSource
from fairlogic.data.table import Table
from fairlogic.evaluation.binding import bind_lines
from fairlogic.evaluation.dependence import Probe, dependences_in, sensitive_dependence
from fairlogic.evaluation.requirements import judge_lines
from fairlogic.individuals.questions import Question
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import error, listing, warning
from fairlogic.language.program import Program
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.loader import load_policy
from fairlogic.loading.request import Request
from fairlogic.measures.findings import beyond
from fairlogic.predictors.adapters import adapt
from fairlogic.predictors.retraining import Examples, check_retrainable, retrained
from fairlogic.predictors.saving import model_writer
from fairlogic.repair.augmentations import AUGMENTATIONS, TrainingSet
from fairlogic.repair.loop import RepairLoop
from fairlogic.results.base import RowCounts
from fairlogic.results.repair import RepairResult, Standing
from fairlogic.runtime.arrays import Flags, Indices
from fairlogic.runtime.context import RunContext
from fairlogic.subgroups.sampling import perturbed

_HELD_OUT = 0.2
_FEWEST_ROWS = 50


def repair(program: Program, request: Request, options: RepairOptions, out: Path | None) -> RepairResult:
    """Retrain the policy's model, write the best to `out`, and compare it with the given one."""
    if options.method not in (None, *AUGMENTATIONS):
        raise error(f"unknown method `{options.method}`", hint=f"choose one of {listing(AUGMENTATIONS)}")
    loaded = bind_lines(load_policy(program, request))
    lines = loaded.lines
    original = loaded.require_model().model.predictor
    check_retrainable(original, loaded.require_model().model.reading)
    if out:
        model_writer(original.model, out)
        check_outputs([out], request.input_files(program))
    nodes = dependences_in(part for line in lines for part in line.parts)
    named = list(dict.fromkeys(name for node in nodes for name in sx.columns_read(node)))
    trainer = _PolicyTrainer(loaded, request, Probe.of(sensitive_dependence(loaded, named), loaded))
    before = trainer.judge(original.model)
    unchanged = trainer.judge(trainer.train(trainer.training_set))
    # The given model may have seen the held-out rows, which flatters it.
    min_accuracy = min(before.accuracy, unchanged.accuracy) - options.max_loss
    loop = RepairLoop(trainer, trainer.training_set, before, min_accuracy, trainer.rng, request.context)
    methods = [options.method] if options.method else ["copies", "testsgd"]
    for method in methods:
        if loop.best.verdict != "pass" and trainer.suits(
            method, loop.best, is_asked_for=bool(options.method)
        ):
            loop.run(method)
    if out:
        write_files({out: model_writer(loop.best.model, out)})
    notes = [*loaded.warnings, *trainer.probe.notes]
    if before.accuracy > unchanged.accuracy + 0.01:
        message = "the model may have seen the held-out rows: one trained without them is less accurate"
        notes.append(warning(message, hint="compare the repair with `retrained`"))
    return RepairResult(
        counts=RowCounts.of(loaded.rows),
        warnings=notes,
        converged=True,
        before=before,
        after=loop.best,
        retrained=unchanged,
        dropped=trainer.without_attributes(),
        question=trainer.probe.node,
        methods=loop.methods,
        rounds=loop.rounds,
        files=[out] if out else [],
        inputs=loaded.model_inputs,
    )


class _PolicyModel:
    """The augmentations' `ModelOnRows`, for a loaded policy."""

    def __init__(self, loaded: LoadedPolicy, node: sx.DependsOn) -> None:
        self._loaded = loaded
        self._node = node
        self.context: RunContext = loaded.context

    def question(self) -> tuple[Question, pl.DataFrame]:
        return Probe.of(self._node, self._loaded).question()

    def holds(self, formula: sx.Expr) -> Flags:
        return self._loaded.rows.table.evaluate(formula).fill_null(False).to_numpy()

    def decisions(self) -> Flags:
        return self.holds(self._loaded.formula(sx.Name("decision")))

    def neighbours(
        self, rows: Indices, decision: bool, rng: np.random.Generator
    ) -> tuple[pl.DataFrame, NDArray[Any]]:
        loaded = self._loaded
        scorer = loaded.require_scorer("`repair`")
        formula = loaded.formula(sx.Name("decision"))
        sensitive = {name for attribute in loaded.attributes for name in sx.columns_read(attribute)}
        movable = [name for name in scorer.inputs if name not in sensitive and not scorer.reads_text]
        domain = loaded.domain(movable)
        real = scorer.seed_rows(
            loaded.rows.table, [*scorer.inputs, *sx.columns_read(formula), *domain.columns]
        )
        scored = scorer.asked(perturbed(real[rows], movable, domain, rng))
        kept = scored.keeping((scored.evaluate(formula) == decision).fill_null(False))
        return kept.columns(real.columns), _predicted_classes(kept, loaded)


def _predicted_classes(table: Table, loaded: LoadedPolicy) -> NDArray[Any]:
    predictions = table.evaluate(sx.Output("prediction")).to_numpy()
    return loaded.require_model().model.reading.predicted_classes(predictions)


class _PolicyTrainer:
    """The repair loop's `Trainer`: a policy's labelled rows, split into training and held-out ones."""

    def __init__(self, loaded: LoadedPolicy, request: Request, probe: Probe) -> None:
        self._loaded = loaded
        self._request = request
        self._model = loaded.require_model().for_made_up_rows
        self.probe = probe
        self.rng = np.random.default_rng(request.context.seed)
        table = loaded.rows.table
        self._classes, is_known = _true_classes(loaded)
        if (labelled := int(is_known.sum())) < _FEWEST_ROWS or len(set(self._classes[is_known].tolist())) < 2:
            raise error(
                f"`repair` needs {_FEWEST_ROWS} labelled rows or more, of both classes; there are {labelled}"
            )
        is_held_out = np.zeros(table.height, bool)
        is_held_out[self.rng.permutation(np.flatnonzero(is_known))[: round(_HELD_OUT * labelled)]] = True
        self._training = is_known & ~is_held_out
        self._held_out = is_held_out
        whole = TrainingSet(
            probe.scorer.seed_rows(table, self._model.inputs), self._classes, loaded.rows.weights()
        )
        self.training_set = whole.at(np.flatnonzero(self._training))

    def train(self, training_set: TrainingSet) -> Any:
        self._request.context.progress(f"training on {training_set.rows.height:,} rows")
        given = self._model.caller.given(Table(MadeUpSource(training_set.rows)))
        weights = training_set.weights / training_set.weights.mean() if self._loaded.rows.weighting else None
        examples = Examples(given, training_set.classes, weights, self._request.context.seed)
        return retrained(self._model.predictor, self._model.reading, examples)

    def judge(self, model: Any, fixed: Mapping[str, Any] | None = None) -> Standing:
        loaded = self._under(model, self._held_out, fixed)
        findings, _ = judge_lines(loaded.lines, loaded, loaded.rows)
        is_right = _predicted_classes(loaded.rows.table, loaded) == self._classes[self._held_out]
        accuracy = float(np.average(is_right, weights=loaded.rows.weights()))
        rate = rate_on_rows(Probe.of(self.probe.node, loaded))
        return Standing(
            model=model, rows=loaded.rows.table.height, accuracy=accuracy, rate=rate, findings=findings
        )

    def without_attributes(self) -> Standing:
        """Held at one value, in training and afterwards: for any pipeline, the same as leaving them out."""
        rows = self.training_set.rows
        names = [name for name in self.probe.attributes if name in rows.columns]
        fixed = {name: rows.get_column(name).drop_nulls().mode().sort().head(1) for name in names}
        blind = rows.with_columns(
            values.new_from_index(0, rows.height) for values in fixed.values() if len(values)
        )
        return self.judge(
            self.train(replace(self.training_set, rows=blind)), {n: v for n, v in fixed.items() if len(v)}
        )

    def suits(self, method: str, standing: Standing, is_asked_for: bool) -> bool:
        """Whether a method can help: TestSGD with lines on groups, the others with `depends_on`."""
        short = [
            finding
            for finding in standing.findings
            if finding.kind == "require" and finding.verdict != "pass"
        ]
        kinds = {bool(dependences_in(finding.line.parts)) for finding in short}
        if method == "testsgd":
            return is_asked_for or False in kinds
        return bool(self.probe.attributes) and (is_asked_for or kinds != {False})

    def on_training_rows(self, model: Any) -> _PolicyModel:
        return _PolicyModel(self._under(model, self._training), self.probe.node)

    def worst_group(self, standing: Standing) -> sx.Expr:
        """That of the line which is missed by most, or else the worst subgroup."""
        lines = [
            finding
            for finding in standing.findings
            if finding.kind == "require" and not dependences_in(finding.line.parts)
        ]
        failing = [
            (beyond(r, finding.line), -r.rows, r.group)
            for finding in lines
            for r in finding.results
            if r.verdict != "pass"
        ]
        groups = [
            group
            for *_, group in sorted(failing, key=lambda miss: miss[:2], reverse=True)
            if group != sx.TRUE
        ]
        loaded = self._under(standing.model, self._training)
        groups = groups or [result.group for result in mined(loaded, MineOptions(top=1)).finding.results]
        return loaded.formula(groups[0]) if groups else sx.TRUE

    def _under(self, model: Any, kept: Flags, fixed: Mapping[str, Any] | None = None) -> LoadedPolicy:
        loaded = self._loaded
        rows = replace(loaded.rows, table=replace(loaded.rows.table, derived={}).keeping(pl.Series(kept)))
        predictor = self._model.predictor
        # The given model keeps its own predictor, which knows how its file is served.
        predictor = predictor if model is predictor.model else adapt(model, predictor.name)
        under_test = replace(self._model.with_predictor(predictor), fixed=fixed or {})
        # `--seconds` ends the rounds; it must not cut the measuring short.
        context = self._request.context.untimed()
        return bind_lines(replace(loaded, row_set=rows, context=context).with_model(under_test))


def _true_classes(loaded: LoadedPolicy) -> tuple[NDArray[Any], Flags]:
    """What the model should have said of each row, and where that is known."""
    label, table = loaded.formula(sx.Name("label")), loaded.rows.table
    classes, truth = list(loaded.require_model().model.reading.classes), table.evaluate(label)
    others = [name for name in classes if name not in loaded.favourable]
    if len(classes) == 2 and len(others) == 1:
        return np.where(
            truth.fill_null(False).to_numpy(), loaded.favourable[0], others[0]
        ), truth.is_not_null().to_numpy()
    names = sx.columns_read(label)
    cells = table.columns(names).to_series()
    if len(names) != 1 or not set(cells.drop_nulls().to_list()) <= set(classes):
        raise error(
            "the model has more than two classes, so `label` must test the one column that holds them"
        )
    return np.array(cells.fill_null(classes[0]).to_list()), cells.is_not_null().to_numpy()
