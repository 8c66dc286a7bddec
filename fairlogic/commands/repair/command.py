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
from fairlogic.commands.repair.augmentations import AUGMENTATIONS, TrainingSet, Violation, predicted_classes
from fairlogic.commands.search import rate_on_rows
from fairlogic.data.output import check_outputs, write_files
from fairlogic.data.sources import MadeUpSource
from fairlogic.data.table import Table
from fairlogic.evaluation.binding import bind_lines
from fairlogic.evaluation.dependence import Probe, dependences_in, sensitive_dependence
from fairlogic.evaluation.requirements import judge_lines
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
from fairlogic.results.base import RowCounts
from fairlogic.results.repair import RepairResult, Standing
from fairlogic.runtime.arrays import Flags

_HELD_OUT, _FEWEST_ROWS = 0.2, 50
# Rounds in a row that may bring nothing. TestSGD's first are too small to show.
_PATIENCE = {"copies": 1, "aequitas": 2, "maft": 2, "testsgd": 20}


def repair(program: Program, request: Request, options: RepairOptions, out: Path | None) -> RepairResult:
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
    loop = _RepairLoop(loaded, request, Probe.of(sensitive_dependence(loaded, named), loaded))
    before, unchanged = loop.standing(original.model), loop.standing(loop.trained(loop.training_set))
    # The given model may have seen the held-out rows, which flatters it.
    floor = min(before.accuracy, unchanged.accuracy) - options.max_loss
    best, rounds, methods = before, 0, []
    for method in [options.method] if options.method else ["copies", "testsgd"]:
        if best.verdict == "pass" or not loop.suits(method, best, is_asked_for=bool(options.method)):
            continue
        cured, tried = loop.treated(method, best, floor)
        methods += [method] * (cured is not best)
        best, rounds = cured, rounds + tried
    if out:
        write_files({out: model_writer(best.model, out)})
    notes = [*loaded.warnings, *loop.probe.notes]
    if before.accuracy > unchanged.accuracy + 0.01:
        message = "the model may have seen the held-out rows: one trained without them is less accurate"
        notes.append(warning(message, hint="compare the repair with `retrained`"))
    figures = before, best, unchanged, loop.without_attributes()
    files = [out] if out else []
    result = RepairResult(
        RowCounts.of(loaded.rows), notes, True, *figures, loop.probe.node, methods, rounds, files
    )
    return replace(result, inputs=loaded.model_inputs)


class _RepairLoop:
    def __init__(self, loaded: LoadedPolicy, request: Request, probe: Probe) -> None:
        self._loaded, self._request, self.probe = loaded, request, probe
        self._model = loaded.require_model().for_made_up_rows
        self._rng, table = np.random.default_rng(request.context.seed), loaded.rows.table
        self._classes, is_known = _true_classes(loaded)
        if (labelled := int(is_known.sum())) < _FEWEST_ROWS or len(set(self._classes[is_known].tolist())) < 2:
            raise error(
                f"`repair` needs {_FEWEST_ROWS} labelled rows or more, of both classes; there are {labelled}"
            )
        is_held_out = np.zeros(table.height, bool)
        is_held_out[self._rng.permutation(np.flatnonzero(is_known))[: round(_HELD_OUT * labelled)]] = True
        self._training, self._held_out = is_known & ~is_held_out, is_held_out
        whole = TrainingSet(
            probe.scorer.seed_rows(table, self._model.inputs), self._classes, loaded.rows.weights()
        )
        self.training_set = whole.at(np.flatnonzero(self._training))
        # What the best model so far was trained on.
        self._best_training_set = self.training_set

    def trained(self, training_set: TrainingSet) -> Any:
        self._request.context.progress(f"training on {training_set.rows.height:,} rows")
        given = self._model.caller.given(Table(MadeUpSource(training_set.rows)))
        weights = training_set.weights / training_set.weights.mean() if self._loaded.rows.weighting else None
        examples = Examples(given, training_set.classes, weights, self._request.context.seed)
        return retrained(self._model.predictor, self._model.reading, examples)

    def standing(self, model: Any, fixed: Mapping[str, Any] | None = None) -> Standing:
        loaded = self._under(model, self._held_out, fixed)
        findings, _ = judge_lines(loaded.lines, loaded, loaded.rows)
        is_right = predicted_classes(loaded.rows.table, loaded) == self._classes[self._held_out]
        accuracy = float(np.average(is_right, weights=loaded.rows.weights()))
        rate = rate_on_rows(Probe.of(self.probe.node, loaded))
        return Standing(model, loaded.rows.table.height, accuracy, rate, findings)

    def without_attributes(self) -> Standing:
        """Held at one value, in training and afterwards: for any pipeline, the same as leaving them out."""
        rows = self.training_set.rows
        names = [name for name in self.probe.attributes if name in rows.columns]
        fixed = {name: rows.get_column(name).drop_nulls().mode().sort().head(1) for name in names}
        blind = rows.with_columns(
            values.new_from_index(0, rows.height) for values in fixed.values() if len(values)
        )
        return self.standing(
            self.trained(replace(self.training_set, rows=blind)), {n: v for n, v in fixed.items() if len(v)}
        )

    def suits(self, method: str, standing: Standing, is_asked_for: bool) -> bool:
        short = [found for found in standing.findings if found.kind == "require" and found.verdict != "pass"]
        kinds = {bool(dependences_in(found.line.parts)) for found in short}
        if method == "testsgd":
            return is_asked_for or False in kinds
        return bool(self.probe.attributes) and (is_asked_for or kinds != {False})

    def treated(self, method: str, start: Standing, floor: float) -> tuple[Standing, int]:
        """The best that the method's rounds reach, and how many it had."""
        best, rounds, stale = start, 0, 0
        group = self._worst_group(start) if method == "testsgd" else None
        base = self._best_training_set if method == "testsgd" else self.training_set
        violation = Violation(
            base, lambda: self._under(best.model, self._training), self.probe.node, group, self._rng
        )
        for training_set in AUGMENTATIONS[method](violation):
            if training_set.rows.height == base.rows.height:
                break
            trial, rounds = self.standing(self.trained(training_set)), rounds + 1
            is_better = trial.accuracy >= floor and trial.ranking_key < best.ranking_key
            if is_better:
                self._best_training_set = training_set
            best, stale = (trial, 0) if is_better else (best, stale + 1)
            if best.verdict == "pass" or stale == _PATIENCE[method] or not self._request.context.seconds_left:
                break
        return best, rounds

    def _worst_group(self, standing: Standing) -> sx.Expr:
        """That of the line which is missed by most, or else the worst subgroup."""
        lines = [
            found
            for found in standing.findings
            if found.kind == "require" and not dependences_in(found.line.parts)
        ]
        failing = [
            (beyond(r, found.line), -r.rows, r.group)
            for found in lines
            for r in found.results
            if r.verdict != "pass"
        ]
        groups = [
            group
            for *_, group in sorted(failing, key=lambda found: found[:2], reverse=True)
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
    others = [found for found in classes if found not in loaded.favourable]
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
