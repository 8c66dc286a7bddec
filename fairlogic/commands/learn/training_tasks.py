"""Sets a program up for the rule learner: what it may use, the rows it searches, and those held out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import polars as pl

from fairlogic.commands.learn.weights import known_truth
from fairlogic.data.rows import Rows
from fairlogic.hlmrf.requirements import beyond_sums
from fairlogic.hlmrf.truth import Truth
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import Diagnostic, closest, error, listing, raise_errors, warning
from fairlogic.language.lines import Line
from fairlogic.language.printer import is_plain_name, show
from fairlogic.language.schema import column_key
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.runtime.arrays import Floats
from fairlogic.structure.constraints import build_constraints
from fairlogic.structure.literals import Literals, propose_literals
from fairlogic.structure.relational_space import RelationalSpace, RelationalTask
from fairlogic.structure.rule_space import Priors, RuleSpace
from fairlogic.structure.table_space import TableSpace

_ONLY_JUDGED = "the learned rules are still judged on it; add a line on a gap or a ratio to steer them"
_HELD_OUT_SHARE = 0.25
# With fewer labelled rows than this, none can be spared.
FEWEST_TO_SPLIT = 100
_MOST_SEARCHED = 100_000


@dataclass(frozen=True, eq=False)
class TrainingTask:
    """`held_out` is the truth of `score` that the search never sees or, if `is_split` is false, all of it."""

    space: RuleSpace
    held_out: Truth
    is_split: bool
    searched: int
    # The most by which the truth itself misses an inequality.
    truth_excess: float
    warnings: Sequence[Diagnostic]


def prepare_task(
    loaded: LoadedPolicy, lines: Sequence[Line], max_rules: int, joint: bool, seed: int
) -> TrainingTask:
    """Split the labelled rows, and build the rule space over those that the search may see."""
    assert loaded.rules is not None
    truth = known_truth(loaded)
    rng = np.random.default_rng(seed)
    scored = np.flatnonzero(np.isin(truth.variables, loaded.rules.variable_of))
    if len(np.unique(truth.values[scored])) < 2:
        problem = (
            f"is {truth.values[scored[0]]:g} in every row" if len(scored) else "is not known for any row"
        )
        raise error(
            f"the truth of `score` {problem}, so there is nothing to learn",
            hint="the label needs more than one class",
        )
    # Every fourth in order of the label, so that both parts have the same share of each class.
    shuffled = scored[np.lexsort((rng.random(len(scored)), truth.values[scored]))]
    is_split = len(scored) >= FEWEST_TO_SPLIT
    held = np.sort(shuffled[:: round(1 / _HELD_OUT_SHARE)]) if is_split else scored
    seen = np.setdiff1d(np.arange(len(truth.variables)), held if is_split else [])
    requirements = [line for line in lines if isinstance(line.statement, st.Require)]
    space: RuleSpace
    warnings = [
        warning(f"this line cannot steer the search, since {reason}", line.statement.span, _ONLY_JUDGED)
        for line in requirements
        if (reason := beyond_sums(line))
    ]
    if loaded.relations:
        rows = _without_truth(
            loaded.with_atoms(part for line in requirements for part in line.parts).rows,
            loaded,
            truth.only(held) if is_split else None,
        )
        labels = np.full(loaded.relations.target_count, truth.values[scored].mean())
        labels[truth.variables[seen]] = truth.values[seen]
        constraints = build_constraints(requirements, rows, labels[loaded.rules.variable_of])
        task = RelationalTask(
            loaded.program,
            loaded.relations,
            _usable_predicates(loaded, requirements),
            loaded.rules.variable_of,
            truth.only(seen),
            _predicate_signs(loaded),
        )
        space = RelationalSpace(task, constraints, _priors(loaded), max_rules, joint)
        if space.max_clauses < 0:
            raise error("each predicate with targets needs a rule as its prior", hint="raise --max-rules")
    else:
        seen = np.sort(rng.permutation(seen)[:_MOST_SEARCHED])
        rows, labels, weights = (
            rows_at(loaded.rows, truth.only(seen)),
            truth.values[seen],
            truth.importance[seen],
        )
        usable = _usable_columns(loaded)
        columns = {name: rows.table.evaluate(value) for name, value in usable.items()}
        coded = [
            name
            for name, value in usable.items()
            if isinstance(value, sx.Column) and rows.table.is_category(value.name)
        ]
        literals = propose_literals(columns, labels, weights, coded)
        constraints = build_constraints(requirements, rows, labels)
        if not literals.formulas:
            warnings.append(warning("no usable column tells the rows apart, so all get the same score"))
        space = TableSpace(
            literals,
            labels,
            weights,
            constraints,
            _literal_signs(loaded, rows, literals),
            _priors(loaded),
            max_rules,
            joint,
        )
    excess = float(constraints.truth_excess.max(initial=0))
    return TrainingTask(space, truth.only(held), is_split, len(seen), excess, warnings)


def rows_at(rows: Rows, truth: Truth) -> Rows:
    """The rows of a table that `truth` is about."""
    is_kept = np.zeros(rows.table.height, bool)
    is_kept[truth.variables] = True
    return replace(rows, table=rows.table.keeping(pl.Series(is_kept)))


def _without_truth(rows: Rows, loaded: LoadedPolicy, hidden: Truth | None) -> Rows:
    """So that a line on `label` cannot show the search what is held out."""
    atom = loaded.vocabulary.special_names.row_atom
    if hidden is None or atom is None or loaded.rules is None:
        return rows
    truth = replace(atom, truth=True)
    if (key := column_key(truth)) not in rows.table.derived:
        return rows
    positions = np.flatnonzero(np.isin(loaded.rules.variable_of, hidden.variables))
    return rows.with_values({truth: rows.table.derived[key or ""].clone().scatter(positions, None)})


def _priors(loaded: LoadedPolicy) -> Priors:
    statement, known = loaded.program.one(st.Learn), [found.name for found in fields(Priors)]
    if statement and statement.target != sx.Name("score"):
        raise error("only `score` can be learned", statement.target.span, "write   learn score from …")
    for setting in statement.settings if statement else ():
        if setting.name not in known:
            raise error(f"unknown prior `{setting.name}`", setting.span, f"the priors are {listing(known)}")
    return Priors(
        **{setting.name: float(setting.value.value) for setting in (statement.settings if statement else ())}
    )


def _usable_columns(loaded: LoadedPolicy) -> dict[sx.Expr, sx.Expr]:
    """By their names in rules. Unless listed: all but the label's, the sensitive ones and the weight."""
    binder, statement = loaded.binder(), loaded.program.one(st.Learn)
    if statement:
        usable: dict[sx.Expr, sx.Expr] = {name: binder.value(name) for name in statement.sources}
        for name, value in usable.items():
            if sx.is_measured(value) or sx.contains(value, sx.Output):
                binder.types.fail("a rule can only read a row's own columns", name.span)
        raise_errors(binder.diagnostics)
        return usable
    weight = [loaded.rows.weighting.column] if loaded.rows.weighting else []
    barred = {
        name
        for node in (binder.value(sx.Name("label")), *binder.families.attributes(), *weight)
        for name in sx.columns_read(node)
    }
    names = [name for name in binder.schema.names if name not in barred]
    if not names:
        raise error(
            "there is no usable column to learn from",
            hint="every column is sensitive, the label or the weight",
        )
    taken = {*(name for name, _ in loaded.program.definitions), *binder.special_names.outputs}
    return {
        sx.Name(name) if is_plain_name(name) and name not in taken else sx.Column(name): sx.Column(name)
        for name in names
    }


def _expectations(loaded: LoadedPolicy) -> list[tuple[sx.Expr, int]]:
    for expect in loaded.program.all(st.Expect):
        if expect.target != sx.Name("score"):
            raise error("`expect` is about `score`", expect.target.span)
    return [(loaded.number(e.formula), 1 if e.raises else -1) for e in loaded.program.all(st.Expect)]


def _literal_signs(loaded: LoadedPolicy, rows: Rows, literals: Literals) -> Floats:
    """A literal takes the sign of an expectation about its column, reversed if the two are opposed."""
    signs = np.zeros(len(literals.formulas))
    for formula, sign in _expectations(loaded):
        values = rows.table.evaluate(formula).cast(pl.Float64).to_numpy()
        centred = (
            np.nan_to_num(values - np.nanmean(values)) if np.isfinite(values).any() else np.zeros(len(values))
        )
        for index, literal in enumerate(literals.formulas):
            is_about = set(sx.columns_read(loaded.binder().value(literal))) & set(sx.columns_read(formula))
            if is_about and not isinstance(literal, sx.Call):
                signs[index] = sign * np.sign(centred @ literals.holds(index))
    return signs


def _usable_predicates(loaded: LoadedPolicy, lines: Sequence[Line]) -> list[st.Predicate]:
    """Unless listed: all but those in sensitive attributes or, with none declared, in groups."""
    predicates, statement = loaded.program.predicates, loaded.program.one(st.Learn)
    for name in statement.sources if statement else ():
        if name.name.upper() not in predicates:
            similar = closest(name.name, [found.name for found in predicates.values()])
            raise error(
                f"unknown predicate `{name.name}`", name.span, f"did you mean {similar}?" if similar else ""
            )
    if statement:
        return [predicates[key] for key in dict.fromkeys(name.name.upper() for name in statement.sources)]
    nodes: Sequence[sx.Node] = loaded.sensitive
    nodes = nodes or [part for line in lines for part in line.parts]
    barred = {
        part.predicate
        for node in nodes
        for part in sx.walk(node)
        if isinstance(part, sx.Atom) and not part.truth
    }
    return [found for found in predicates.values() if found.name not in barred]


def _predicate_signs(loaded: LoadedPolicy) -> dict[str, int]:
    signs = {}
    for expect in loaded.program.all(st.Expect):
        atom = expect.formula.operand if isinstance(expect.formula, sx.Not) else expect.formula
        name = atom.function if isinstance(atom, sx.Call) else show(atom)
        if name.upper() not in loaded.program.predicates:
            raise error(
                "on relations, `expect` names one predicate", atom.span, "as in   expect Liked raises score"
            )
        signs[loaded.program.predicates[name.upper()].name] = (
            1 if expect.raises == (atom is expect.formula) else -1
        )
    row_atom = loaded.vocabulary.special_names.row_atom
    return {**signs, row_atom.predicate: 1} if row_atom else signs
