"""A program met with its data and model: the rows, what decides them, and the names in scope."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from fairlogic.data.domains import Domain, domain_of
from fairlogic.data.relational_rows import row_atom, rows_of, with_atom_values
from fairlogic.data.relations import Relations, load_relations
from fairlogic.data.rows import Rows, choose_rows, data_of, open_table
from fairlogic.data.sources import TableSource
from fairlogic.data.streams import choose_parted_rows, open_in_parts
from fairlogic.data.table import Table
from fairlogic.hlmrf.conflicts import conflicting_lines
from fairlogic.hlmrf.options import SolverOptions
from fairlogic.hlmrf.rule_models import RuleModel, relational_model, table_model
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.binder import Binder, SpecialNames
from fairlogic.language.diagnostics import Diagnostic, InputError, Span, counted, error, listing, warning
from fairlogic.language.printer import column_name
from fairlogic.language.program import PSL_CONFIGS, Program, load_program
from fairlogic.language.relational_rules import lower_relational_rules
from fairlogic.language.table_rules import TableRule, columns_of, lower_table_rules
from fairlogic.loading.request import Request
from fairlogic.loading.scorers import Scorer
from fairlogic.measures.outcomes import Outcomes
from fairlogic.predictors.adapters import adapt
from fairlogic.predictors.model_files import load_predictor
from fairlogic.predictors.onnx_models import OnnxPredictor
from fairlogic.predictors.protocol import Predictor
from fairlogic.predictors.steadiness import Steadiness
from fairlogic.predictors.under_test import ModelUnderTest, Outputs, put_under_test
from fairlogic.results.base import InfeasibleError
from fairlogic.runtime.context import RunContext
from fairlogic.subgroups.finder import SubgroupFinder

_RULE_FILES = (".fl", ".psl")
_RULE_OUTPUTS = {
    "score": sx.SCORE,
    "prediction": sx.SCORE,
    "decision": sx.compare(sx.SCORE, ">=", sx.number(0.5)),
}


@dataclass(frozen=True, eq=False)
class LoadedPolicy:
    """A model's outputs are in `rows` already; those of `rules` are not, until they are solved."""

    program: Program
    binder: Binder
    rows: Rows
    rules: RuleModel | None = None
    relations: Relations | None = None
    has_model: bool = False
    favourable: tuple[Any, ...] = ()
    notes: list[Diagnostic] = field(default_factory=list)
    # The names as a table's rules see them, which may be those of another file.
    rule_binder: Binder | None = None
    scorer: Scorer | None = None
    finder: SubgroupFinder = field(default_factory=SubgroupFinder)

    @property
    def context(self) -> RunContext:
        return self.finder.context

    def require_scorer(self, purpose: str, at: Span | None = None) -> Scorer:
        if self.scorer is None:
            hint = (
                "name a `model`, or write rules about a table's `score`; recorded decisions cannot be asked"
            )
            raise error(f"{purpose} needs a model to ask", at, hint)
        return self.scorer

    @property
    def under_test(self) -> ModelUnderTest:
        model = self.require_scorer("this command").model
        if not isinstance(model, ModelUnderTest):
            raise error(
                "this command needs a trained model, not rules", hint="`fairlogic learn` learns fair rules"
            )
        return model

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return list(dict.fromkeys([*self.rows.table.source.warnings, *self.notes, *self.binder.diagnostics]))

    @property
    def model_inputs(self) -> tuple[str, ...]:
        """The columns that a trained model is given, in their order."""
        is_trained = self.scorer is not None and isinstance(self.scorer.model, ModelUnderTest)
        return self.scorer.inputs if self.scorer and is_trained else ()

    def special(self, name: str) -> sx.Expr | None:
        """`decision`, `score` or `label`, if the program, its model or its data has one."""
        if not self.binder.defines(name):
            return None
        return self.binder.formula(sx.Name(name)) if name == "decision" else self.binder.value(sx.Name(name))

    @cached_property
    def outcomes(self) -> Outcomes:
        """`decision` and `score`, in each form in which a line can read them."""
        binder = self.binder.fresh()
        decision = binder.formula(sx.Name("decision"))
        forms = [
            (decision, "decision"),
            *((binder.value(sx.Name(own)), own) for own in ("decision", "score")),
        ]
        names: dict[sx.Expr, str] = {}
        for form, name in forms:
            if not sx.contains(form, sx.Invalid) and sx.varies_by_row(form):
                names.setdefault(form, f"`{name}`")
        return Outcomes(None if sx.contains(decision, sx.Invalid) else decision, names)

    def domain(
        self, names: Iterable[str], changed: Sequence[str] = (), with_known: Iterable[str] = ()
    ) -> Domain:
        """The possible inputs. Columns that are `changed` or `with_known` have the model's values too."""
        scorer = self.scorer
        known = {name: scorer.known_values(name) for name in (*changed, *with_known)} if scorer else {}
        return domain_of(names, self.rows.table, self.binder, changed, known)

    def rows_for(self, nodes: Iterable[sx.Node]) -> Rows:
        """The rows, with a column for each atom that `nodes` read."""
        if self.relations is None:
            return self.rows
        return replace(self.rows, table=with_atom_values(self.rows.table, nodes, self.relations))


def load_policy(
    program: Program, request: Request, predicting: bool = False, split: str = "infer", in_parts: bool = False
) -> LoadedPolicy:
    """Mistakes are left in the study's diagnostics, to be raised together with those of the lines.

    `in_parts` is for a caller that only counts, so that a large table need not be held whole.
    """
    notes = [note for options in program.all(st.PslOptions) for note in options.warnings]
    if split == "infer" and program.has_learning_data and program.source.name.lower().endswith(PSL_CONFIGS):
        notes.append(warning("the weights are used as written", hint="`learn --weights-only` learns them"))
    program = (
        program.in_split(split if program.has_learning_data else "infer") if program.predicates else program
    )
    loaded = (
        _relational(program, request)
        if program.predicates
        else _tabular(program, request, predicting, in_parts)
    )
    loaded.notes.extend(notes)
    return replace(loaded, finder=SubgroupFinder(request.context))


def with_rules_alone(loaded: LoadedPolicy, rows: Rows) -> tuple[Rows, bool]:
    """The rows with the scores of the study's rules, if it has any, and whether those converged."""
    if loaded.rules is None:
        return rows, True
    if loaded.scorer and not isinstance(loaded.scorer.model, ModelUnderTest):
        rows = rows.likewise(partial(_scored_by_rules, loaded.scorer.model))
    return _scored(loaded.rules, rows), loaded.rules.alone.solution.status == "optimal"


def _tabular(program: Program, request: Request, predicting: bool, in_parts: bool) -> LoadedPolicy:
    data_of(program, request.data)
    model, parted = _model(program, request), None
    # Made-up inputs are drawn from the real rows.
    scopes = [line.scope for line in program.statements if isinstance(line, st.Require | st.Report)]
    if in_parts and (predicting or all(scope.population in (None, "rows") for scope in scopes)):
        parted = open_in_parts(
            program, request.data, _read_by(model, program), request.context.workers, request.context.progress
        )
    table = parted[0] if parted else open_table(program, request.data)
    is_new_batch = request.data is not None and (predicting or program.one(st.Data) is not None)
    plain = Binder(program, table)
    plain.types.values_may_be_absent = is_new_batch and predicting
    rows = (
        choose_parted_rows(*parted, plain, not predicting)
        if parted
        else choose_rows(table, plain, not predicting)
    )
    table = replace(rows.table, rows=None)
    plain.schema = plain.types.schema = table
    if isinstance(model, Program):
        own = Binder(model, table, SpecialNames(_RULE_OUTPUTS))
        own.types.values_may_be_absent = is_new_batch or model is not program
        lowered = lower_table_rules(own)
        rules = table_model(lowered, rows, request.solver_options)
        rule_outputs = (
            _RULE_OUTPUTS
            if model is program
            else {**_RULE_OUTPUTS, "decision": own.formula(sx.Name("decision"))}
        )
        binder = Binder(program, table, SpecialNames(rule_outputs))
        binder.types.values_may_be_absent = plain.types.values_may_be_absent
        return LoadedPolicy(
            program,
            binder,
            rows,
            rules,
            has_model=True,
            notes=[*plain.diagnostics, *own.diagnostics, *_ungrounded_notes(lowered, rows, plain)],
            rule_binder=own,
            scorer=Scorer(lowered, columns_of(lowered), rows.table),
        )
    if model is None:
        return LoadedPolicy(program, plain, rows)

    request.context.progress("asking the model")
    under_test, outputs = put_under_test(model, plain, rows, request.context.seed, request.context.progress)
    loaded = LoadedPolicy(program, plain, rows, notes=[*plain.diagnostics, *under_test.notes])
    return _with_outputs(loaded, under_test, outputs)


def _ungrounded_notes(rules: Sequence[TableRule], rows: Rows, binder: Binder) -> list[Diagnostic]:
    """A warning for the rows on which some rule cannot ground, for want of a value."""
    if any(found.severity == "error" for found in binder.diagnostics):
        return []
    blank = [name for name in columns_of(rules) if rows.table.column(name).has_nulls()]
    if not blank:
        return []
    lacking = []
    for rule in rules:
        distance = sx.substitute(rule.distance, {sx.SCORE: sx.number(0)})
        lacking += [sx.missing(rule.guard), sx.And((rule.guard, sx.missing(distance)))]
    if not (count := rows.count(sx.Or(tuple(lacking)))):
        return []
    message = (
        f"some rules cannot ground on {counted(count, 'row')}, "
        f"for want of {listing(map(column_name, blank))}; the other rules alone decide those"
    )
    return [warning(message, hint=f"say what a blank means, as in   default({column_name(blank[0])}, …)")]


def _read_by(model: Program | Predictor | None, program: Program) -> Sequence[sx.Node] | None:
    """What names the columns that a model reads, besides the program; None if it may read any."""
    statement = program.one(st.Model)
    if isinstance(model, Predictor) and not (statement and statement.inputs):
        if isinstance(model, OnnxPredictor) and any("_" in name for name in model.inputs or ()):
            # Its converter wrote an underscore for any mark in a name.
            return None
        spellings = [own for name in model.inputs or () for own in (name, name.replace("_", " "))]
        return list(map(sx.Column, spellings)) or None
    return model.statements if isinstance(model, Program) else ()


def _scored_by_model(model: ModelUnderTest, rows: Rows) -> Rows:
    return rows.with_values(model.outputs(rows.table))


def _scored_by_rules(rules: Sequence[TableRule], rows: Rows) -> Rows:
    return _scored(table_model(rules, rows, SolverOptions()), rows)


def _scored(rules: RuleModel, rows: Rows) -> Rows:
    if rules.alone.solution.status == "infeasible":
        raise InfeasibleError([rules.statements[origin] for origin in conflicting_lines(rules.alone.problem)])
    return rows.with_values({sx.SCORE: pl.Series(rules.alone.scores)})


def with_model(loaded: LoadedPolicy, model: ModelUnderTest, context: RunContext) -> LoadedPolicy:
    """The study with this model's outputs for its rows."""
    return _with_outputs(loaded, model, model.outputs(loaded.rows.table, progress=context.progress))


def _with_outputs(loaded: LoadedPolicy, model: ModelUnderTest, outputs: Outputs) -> LoadedPolicy:
    rows = loaded.rows.with_values(outputs).likewise(partial(_scored_by_model, model))
    if rows.stream and model.steadiness is Steadiness.RANDOM:
        # Equal rows each get a draw of their own.
        rows = replace(rows, stream=rows.stream.row_by_row())
    context = model.context(rows.table)
    if ("decision", 0) in loaded.program.definitions and model.reading.classes:
        # As for recorded decisions, a `score` that nothing defines is the decision.
        context = replace(context, withheld=())
    return replace(
        loaded,
        binder=Binder(loaded.program, rows.table, context),
        rows=rows,
        has_model=True,
        favourable=model.favourable,
        scorer=Scorer(model, model.inputs, loaded.rows.table),
    )


def _model(program: Program, request: Request) -> Program | Predictor | None:
    """The caller's model, else the one that the program names, else its own rules."""
    statement, rules = program.one(st.Model), program.all(st.Rule)
    if isinstance(request.model, Program):
        return _rule_model(request.model, None)
    if isinstance(request.model, str | os.PathLike):
        return _model_file(os.fspath(request.model), Path(), request.trust, None)
    if request.model is not None:
        return adapt(request.model)
    if statement and rules:
        raise error("this file has both a `model` and rules", statement.span, "keep one of the two")
    if statement:
        folder = statement.span.source.folder if statement.span else Path()
        return _model_file(statement.path.value, folder, request.trust, statement.path.span)
    return program if rules else None


def _model_file(reference: str, folder: Path, trust: bool, at: Span | None) -> Program | Predictor:
    if reference.lower().endswith(_RULE_FILES):
        return _rule_model(load_program(folder / reference, at), at)
    return load_predictor(reference, folder, trust, at)


def _rule_model(program: Program, at: Span | None) -> Program:
    if program.predicates or not program.all(st.Rule):
        raise error(f"{program.source.name} has no rules about a table's `score`, so it is not a model", at)
    return program


def _relational(program: Program, request: Request) -> LoadedPolicy:
    if request.data is not None or request.model is not None:
        hint = "change the files named after `predicate`"
        raise error(
            f"{program.source.name} works on relations, so it takes no other data or model", hint=hint
        )
    notes: list[Diagnostic] = []
    try:
        rules = lower_relational_rules(program)
    except InputError as failure:
        rules, notes = [], list(failure.diagnostics)
    request.context.progress("reading the relations")
    try:
        atom, relations = row_atom(program), load_relations(program)
    except InputError as failure:
        raise InputError(*notes, *failure.diagnostics) from None
    if atom is None:
        hint = "name the atom that is judged, as in   let score = Accept(P)"
        rows = Rows(Table(TableSource(pl.DataFrame())))
        binder = Binder(program, rows.table, SpecialNames(hints={"score": hint, "decision": hint}))
        model = relational_model(rules, relations, np.zeros(0, np.int64), request.solver_options)
        return LoadedPolicy(program, binder, rows, model, relations, notes=notes)
    table, listed = rows_of(atom, relations)
    binder, rows = Binder(program, table, SpecialNames(_RULE_OUTPUTS, atom)), Rows(table)
    if not relations.by_name[atom.predicate].is_open:
        return LoadedPolicy(
            program, binder, rows.with_values({sx.SCORE: listed["value"]}), None, relations, notes=notes
        )
    model = relational_model(
        rules, relations, listed["target"].cast(pl.Int64).to_numpy(), request.solver_options
    )
    return LoadedPolicy(program, binder, rows, model, relations, has_model=True, notes=notes)
