"""`infer`: decide a batch jointly, under the requirements."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path

import polars as pl

from fairlogic.data.output import Writer, table_writer, write_files
from fairlogic.data.relations import Relations
from fairlogic.data.rows import Rows
from fairlogic.hlmrf.fair_inference import FairInference
from fairlogic.hlmrf.problem import Floats
from fairlogic.hlmrf.requirements import Lineariser, refuse_unenforceable
from fairlogic.hlmrf.threshold import ACCEPTED, Threshold, score_threshold, with_acceptance
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.clauses import reads_score
from fairlogic.language.diagnostics import Diagnostic, InputError, error, raise_errors, warning
from fairlogic.language.lines import Line
from fairlogic.language.program import Program
from fairlogic.measures.expansion import Expansion, expand_lines
from fairlogic.measures.judging import satisfies
from fairlogic.workflows.changes import changes_by_group
from fairlogic.workflows.predict import beside_inputs, output_columns
from fairlogic.workflows.request import Request
from fairlogic.workflows.requirements import bind_lines, judge_lines, shown_decision
from fairlogic.workflows.results import InferResult, RowCounts
from fairlogic.workflows.rule_models import RuleModel
from fairlogic.workflows.study import Study, open_study

# How far a score may miss a bound that leaves the solver no room, such as `== 0`.
_SLACK = Fraction(1, 10**6)


def infer(program: Program, request: Request, out: Path | None) -> InferResult:
    study = open_study(program, request)
    lines = bind_lines(study, without_label=_lacks_label(study, request))
    rules, decision = _rules_of(study), shown_decision(study)
    threshold = score_threshold(decision)
    enforced = [line for line in lines if isinstance(line.statement, st.Require) and not line.reads_label]
    linear = _as_linear_lines(enforced, threshold)
    rows = study.rows_for([*(part for line in lines for part in line.parts), *filter(None, [decision])])

    def scored(values: Floats) -> Rows:
        return rows.with_values({sx.SCORE: pl.Series(values[rules.variable_of])})

    def is_met(values: Floats, on_decisions: bool) -> bool:
        pairs = zip(enforced, systems.values(), strict=True)
        hard = [
            line for line, system in pairs if system.on_decisions == on_decisions and system.penalty is None
        ]
        return all(map(_has_no_violation, expand_lines(hard, scored(values)))) if hard else True

    before = rows.with_values({sx.SCORE: pl.Series(rules.alone.scores)})
    expansions = _expanded(linear, before, threshold)
    lineariser = Lineariser(rows.table, rows.weights())
    systems = dict(enumerate(map(lineariser.inequalities, expansions), len(rules.statements)))
    outcome = FairInference(
        rules.problem, systems, rules.variable_of, threshold, is_met, request.effort, request.seed
    ).solve(rules.start())

    counts, work = RowCounts.of(rows), (rules.problem.size, outcome.iterations)
    if outcome.status == "infeasible":
        origins = [*rules.statements, *(line.statement for line in enforced)]
        conflict = [origins[origin] for origin in outcome.conflict]
        return InferResult(counts, study.diagnostics, False, (), None, *work, conflict=conflict)

    after = scored(outcome.values)
    findings, warnings = judge_lines(lines, study, after, _SLACK)
    added = output_columns(study, after, sx.SCORE, decision) if decision else []
    atoms = _target_frames(study.relations, outcome.values, program) if study.relations else {}
    result = InferResult(
        counts,
        list(dict.fromkeys([*study.diagnostics, *warnings])),
        outcome.status == "optimal",
        findings,
        outcome.objective,
        *work,
        changed=changes_by_group(expansions, decision, before, after) if decision else (),
        _frame=lambda: (
            rows.table.source.like_native(beside_inputs(after, added, as_read=True)) if added else None
        ),
        _atoms=lambda: {name: frame.to_pandas() for name, frame in atoms.items()},
    )
    if out is None or not result.converged or result.exit_status == 1:
        return result
    writers = {out / f"{name}.tsv": _tsv_writer(frame) for name, frame in atoms.items()}
    if study.relations is None:
        path = out / "predictions.csv"
        writers[path] = table_writer(beside_inputs(after, added, as_read=False), path)
    write_files(writers, request.input_files(program))
    return replace(result, files=list(writers))


def _lacks_label(study: Study, request: Request) -> bool:
    """A new batch may not have its truth yet."""
    if request.data is None or not (let := study.program.definitions.get(("label", 0))):
        return False
    names = [part.name for part in sx.walk(let.body) if isinstance(part, sx.Name | sx.Column)]
    absent = [
        name
        for name in names
        if name not in study.binder.schema.names and (name, 0) not in study.program.definitions
    ]
    if absent:
        study.notes.append(
            warning(f"the data has no `{absent[0]}`, so lines that read `label` are not judged", let.span)
        )
    return bool(absent)


def _rules_of(study: Study) -> RuleModel:
    if study.rules is None:
        hint = "write weighted rules about `score`, or give a predicate `targets`"
        raise error(f"{study.program.source.name} has nothing to infer", hint=hint)
    decision = study.special("decision")
    raise_errors(study.diagnostics)
    if decision is not None and not reads_score(decision):
        hint = "remove this definition, or write   let decision = score >= 0.5"
        at = (
            study.program.definitions["decision", 0].span
            if ("decision", 0) in study.program.definitions
            else None
        )
        raise error("this `decision` does not read `score`, so inference cannot change it", at, hint)
    return study.rules


def _as_linear_lines(lines: Sequence[Line], threshold: Threshold | None) -> list[Line]:
    linear = [replace(line, measures=(with_acceptance(line.measures[0], threshold),)) for line in lines]
    mistakes: list[Diagnostic] = []
    for line in linear:
        try:
            refuse_unenforceable(line)
        except InputError as failure:
            mistakes += failure.diagnostics
    raise_errors(mistakes)
    return linear


def _expanded(lines: Sequence[Line], rows: Rows, threshold: Threshold | None) -> list[Expansion]:
    if threshold:
        accepted = threshold.accepts(rows.table.evaluate(sx.SCORE).to_numpy())
        rows = rows.with_values({ACCEPTED: pl.Series(accepted)})
    return expand_lines(lines, rows) if lines else []


def _has_no_violation(expansion: Expansion) -> bool:
    values = [term.value for case in expansion.cases for term in case.terms]
    return all(value is None or satisfies(value, expansion.line.bounds) for value in values)


def _target_frames(relations: Relations, values: Floats, program: Program) -> dict[str, pl.DataFrame]:
    frames = {}
    for relation in (relation for relation in relations.by_name.values() if relation.is_open):
        targets = relations.decoded(relation.targets, relation.arguments)
        frame = targets.select(*relation.arguments, value=pl.Series(values).gather(targets["target"]))
        names = [*program.predicates[relation.name.upper()].arguments, "value"]
        frame.columns = [
            name if names.count(name) == 1 else f"{name}{i}" for i, name in enumerate(names[:-1], 1)
        ] + ["value"]
        frames[relation.name] = frame
    return frames


def _tsv_writer(frame: pl.DataFrame) -> Writer:
    """PSL's format has no quoting, and these files are read back as data."""
    return partial(
        frame.write_csv, separator="\t", include_header=False, quote_style="never", check_extension=False
    )
