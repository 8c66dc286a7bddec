"""`learn --weights-only`: new weights for the rules as they are."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from fairlogic.auditing.checking import checked
from fairlogic.data.relations import Relation
from fairlogic.evaluation.binding import bind_lines
from fairlogic.hlmrf.rule_models import RuleModel
from fairlogic.hlmrf.truth import Truth, evaluations, with_truth
from fairlogic.hlmrf.weight_learning import METHODS, learn_weights
from fairlogic.inference.joint import Inference
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import Diagnostic, error
from fairlogic.language.printer import comment
from fairlogic.language.program import Program
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.loader import load_policy
from fairlogic.loading.program_files import portable_statements, program_text
from fairlogic.loading.request import Request, unused
from fairlogic.options import LearnOptions, as_path
from fairlogic.results.base import JudgedResult
from fairlogic.results.learn import LearnResult


def learned_weights(program: Program, request: Request, options: LearnOptions) -> LearnResult:
    """New weights, judged on the training rows: for the rules alone or, if `joint`, through `infer`."""
    if (method := options.method or METHODS[0]) not in METHODS:
        raise error(f"unknown method `{method}`", hint=f"choose {' or '.join(METHODS)}")
    loaded = bind_lines(load_policy(program, request, split="learn")).noting(_unused_flags(options))
    rules = loaded.rules
    if rules is None or not any(rule.weight for rule in loaded.program.all(st.Rule)):
        raise error(f"{program.source.name} has no weighted rule whose weight could be learned")
    learned = learn_weights(
        rules.grounding(), rules.weights, known_truth(loaded), method, request.solver_options
    )
    # The time limit is for the search; its result is always solved in full.
    weights = [float(f"{weight:.3g}") for weight in learned.weights]
    rules = replace(rules.reweighted(weights, request.untimed().solver_options), earlier=learned.solution)
    judged = _judged(loaded, rules, request, options.joint)

    summary = f"mean squared error {learned.error_before:.4g} before, {learned.error_after:.4g} after"
    heading = comment(f"Weights learned by the {method} method, on the training rows: {summary}.")
    text = _text_with(rules, program, loaded, request, as_path(options.out))
    relations = loaded.relations
    return LearnResult(
        counts=judged.counts,
        warnings=judged.warnings,
        converged=judged.converged,
        findings=judged.findings,
        text=f"{heading}\n{text}",
        rules=list(zip(rules.statements, rules.grounding().counts(), strict=True)),
        figures={
            "method": method,
            "error_before": learned.error_before,
            "error_after": learned.error_after,
            "steps": learned.steps,
        },
        headline=f"{summary}, in {learned.steps} steps",
        evaluations=evaluations(loaded.program, relations, rules.alone.solution.values) if relations else (),
        files=(),
    )


def _judged(loaded: LoadedPolicy, rules: RuleModel, request: Request, is_joint: bool) -> JudgedResult:
    """The policy's lines under these rules, as `check` or `infer` would judge them."""
    loaded = replace(loaded, rules=rules)
    # This raises the conflict, if the hard rules have one.
    loaded.scored_rows()
    if not is_joint:
        return checked(loaded, loaded.lines)
    inference = Inference(loaded, request)
    return inference.result(rules, loaded.lines, *inference.solve(rules, loaded.lines))


def _text_with(
    rules: RuleModel, program: Program, loaded: LoadedPolicy, request: Request, out: Path | None
) -> str:
    """The program as it was written, with these rules in place of its own."""
    new_by_old = dict(zip(map(id, loaded.program.all(st.Rule)), rules.statements, strict=True))
    statements = tuple(new_by_old.get(id(statement), statement) for statement in program.statements)
    folder = out.parent if out else Path()
    return program_text(portable_statements(replace(program, statements=statements), request, folder), out)


def _unused_flags(options: LearnOptions) -> list[Diagnostic]:
    is_given = {
        "--max-rules": options.max_rules != LearnOptions.max_rules,
        "--max-literals": options.max_literals is not None,
        "--evaluations": options.evaluations is not None,
        "--workers": options.workers != LearnOptions.workers,
        "--group-aware": options.group_aware,
        "--reward": options.reward != LearnOptions.reward,
        "--frontier": options.frontier is not None,
    }
    return [unused(flag, "--weights-only searches for no rules") for flag in is_given if is_given[flag]]


def _labelled(relation: Relation) -> pl.DataFrame:
    """The targets with a truth. If the last argument is a category, `first` is its entity's first."""
    known, entity = with_truth(relation.targets, relation).drop_nulls("truth"), relation.arguments[:-1]
    first = pl.lit(None, pl.Int32)
    if entity and known.select(((pl.col("truth").sum() == 1) & (pl.len() > 1)).over(entity).all()).item():
        first = pl.col("target").first().over(entity)
    return known.select("target", "truth", first=first)


def known_truth(loaded: LoadedPolicy) -> Truth:
    """The targets or rows whose true value is known, with those values."""
    if loaded.relations:
        known = pl.concat(map(_labelled, loaded.relations.by_name.values()))
        entity = known.select(
            pl.when(pl.col("first").is_not_null()).then(pl.col("first").rank("dense")).otherwise(0)
        )
        arrays = known["target"].to_numpy(), known["truth"].to_numpy()
        truth = Truth(*arrays, np.ones(known.height), entity.to_series().cast(pl.Int64).to_numpy())
        hint = "give a predicate with targets a `truth` file that lists some of them"
    else:
        label = loaded.number(sx.Name("label"))
        values, weights = loaded.rows.table.evaluate(label).cast(pl.Float64).to_numpy(), loaded.rows.weights()
        if (is_outside := (values < 0) | (values > 1)).any():
            raise loaded.rows.table.error_in_row(int(is_outside.argmax()), "has a `label` outside 0 to 1")
        rows = np.flatnonzero(~np.isnan(values) & (weights > 0))
        truth = Truth(rows, values[rows], weights[rows], np.zeros_like(rows))
        hint = "`label` is unknown for every row"
    if not len(truth.variables):
        raise error("there is no truth to learn from", hint=hint)
    return truth
