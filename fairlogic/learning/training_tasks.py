"""Sets a program up for the rule learner: what it may use, the rows it searches, and those held out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import polars as pl

from fairlogic.constraints.inequalities import beyond_sums
from fairlogic.data.rows import Rows
from fairlogic.hlmrf.truth import Truth
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, closest, diagnose, error, listing
from fairlogic.language.lines import Line
from fairlogic.language.printer import show
from fairlogic.language.schema import column_key
from fairlogic.learning.search.constraints import Constraints, build_constraints
from fairlogic.learning.search.literals import Literals
from fairlogic.learning.search.relational_space import RelationalSpace, RelationalTask
from fairlogic.learning.search.rule_space import Cut, Priors, RuleSpace, Settings
from fairlogic.learning.search.table_space import TableSpace
from fairlogic.learning.sources import TableSources
from fairlogic.learning.weights import known_truth
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.options import LearnOptions
from fairlogic.runtime.arrays import Floats, Indices

_ONLY_JUDGED = "the learned rules are still judged on it; add a line on a gap or a ratio to steer them"
_HELD_OUT_SHARE = 0.25
# With fewer labelled rows than this, none can be spared.
FEWEST_TO_SPLIT = 100
_FEWEST_TO_HOLD_OUT = 2000
FOLDS = 5
_MOST_SEARCHED = 100_000


@dataclass(frozen=True, eq=False)
class TrainingTask:
    """A rule space over labelled rows. `held_out` is the truth that it never sees, or else all of it."""

    space: RuleSpace
    held_out: Truth
    is_split: bool
    searched: int
    # The most by which the truth itself misses an inequality.
    truth_excess: float
    warnings: Sequence[Diagnostic]


class TaskMaker:
    """Splits a policy's labelled rows, and builds the rule space over those that a search may see."""

    def __init__(self, loaded: LoadedPolicy, options: LearnOptions) -> None:
        assert loaded.rules is not None
        self._loaded = loaded
        self._variable_of = loaded.rules.variable_of
        self.truth = truth = known_truth(loaded)
        self.settings = Settings(
            priors=_priors(loaded),
            max_rules=options.max_rules,
            cut=_cut(loaded, options),
            joint=options.joint,
            by_likelihood=options.reward == "likelihood",
        )
        scored = np.flatnonzero(np.isin(truth.variables, self._variable_of))
        if len(np.unique(truth.values[scored])) < 2:
            problem = (
                f"is {truth.values[scored[0]]:g} in every row" if len(scored) else "is not known for any row"
            )
            hint = "the label needs more than one class"
            raise error(f"the truth of `score` {problem}, so there is nothing to learn", hint=hint)
        # In order of the label, so that every n-th row has the same share of each class.
        ties = np.random.default_rng(loaded.context.seed).random(len(scored))
        self._shuffled = scored[np.lexsort((ties, truth.values[scored]))]
        self.sources = None if loaded.relations else TableSources.of(loaded, options.group_aware)
        self._is_group_aware = options.group_aware

    @property
    def is_cross_validated(self) -> bool:
        """Whether the table is too small to spare a quarter of its rows, and large enough for folds."""
        return self.sources is not None and FEWEST_TO_SPLIT <= len(self._shuffled) < _FEWEST_TO_HOLD_OUT

    def main_task(self, lines: Sequence[Line]) -> TrainingTask:
        """The task whose result is written."""
        if len(self._shuffled) < FEWEST_TO_SPLIT or self.is_cross_validated:
            return self._task(lines, None)
        return self._task(lines, np.sort(self._shuffled[:: round(1 / _HELD_OUT_SHARE)]))

    def folds(self, lines: Sequence[Line]) -> list[TrainingTask]:
        """Tasks that between them hold out every row once."""
        return [self._task(lines, np.sort(self._shuffled[fold::FOLDS])) for fold in range(FOLDS)]

    def _task(self, lines: Sequence[Line], held: Indices | None) -> TrainingTask:
        seen = np.setdiff1d(np.arange(len(self.truth.variables)), [] if held is None else held)
        requirements = [line for line in lines if isinstance(line.statement, st.Require)]
        reasons = (
            beyond_sums(replace(line, measures=(self.settings.cut.in_line(line.measures[0]),)))
            for line in requirements
        )
        warnings = [
            diagnose(
                Code.SEARCH_NARROWED,
                f"this line cannot steer the search, since {reason}",
                line.statement.span,
                _ONLY_JUDGED,
            )
            for line, reason in zip(requirements, reasons, strict=True)
            if reason
        ]
        space: RuleSpace
        if self.sources is None:
            space, constraints = self._on_relations(requirements, seen, held)
        else:
            seen = np.sort(
                np.random.default_rng(self._loaded.context.seed).permutation(seen)[:_MOST_SEARCHED]
            )
            space, constraints = self._on_table(requirements, self.truth.only(seen), self.sources, warnings)
        return TrainingTask(
            space=space,
            held_out=self.truth.only(np.sort(self._shuffled) if held is None else held),
            is_split=held is not None,
            searched=len(seen),
            truth_excess=float(constraints.truth_excess.max(initial=0)),
            warnings=warnings,
        )

    def _on_relations(
        self, requirements: Sequence[Line], seen: Indices, held: Indices | None
    ) -> tuple[RelationalSpace, Constraints]:
        loaded = self._loaded
        truth = self.truth
        assert loaded.relations is not None
        rows = loaded.with_atoms(part for line in requirements for part in line.parts).rows
        rows = _without_truth(rows, loaded, None if held is None else truth.only(held))
        labels = np.full(loaded.relations.target_count, truth.values[self._shuffled].mean())
        labels[truth.variables[seen]] = truth.values[seen]
        constraints = build_constraints(requirements, rows, labels[self._variable_of], self.settings.cut)
        task = RelationalTask(
            program=loaded.program,
            relations=loaded.relations,
            usable=_usable_predicates(loaded, requirements, self._is_group_aware),
            rows=self._variable_of,
            truth=truth.only(seen),
            signs=_predicate_signs(loaded),
        )
        space = RelationalSpace(task, constraints, self.settings)
        if space.max_clauses < 0:
            raise error("each predicate with targets needs a rule as its prior", hint="raise --max-rules")
        return space, constraints

    def _on_table(
        self, requirements: Sequence[Line], seen: Truth, sources: TableSources, warnings: list[Diagnostic]
    ) -> tuple[TableSpace, Constraints]:
        rows = rows_at(self._loaded.rows, seen)
        literals = sources.literals(seen.variables, seen.values, seen.importance)
        constraints = build_constraints(requirements, rows, seen.values, self.settings.cut)
        if not literals.formulas:
            warnings.append(
                diagnose(
                    Code.CONSTANT_RULES, "no usable column tells the rows apart, so all get the same score"
                )
            )
        signs = _literal_signs(self._loaded, rows, literals)
        return TableSpace(
            literals, seen.values, seen.importance, constraints, signs, self.settings
        ), constraints


def _cut(loaded: LoadedPolicy, options: LearnOptions) -> Cut:
    let = loaded.program.definitions.get(("decision", 0))
    span = let.span if let else None
    cut = Cut.of(loaded.formula(sx.Name("decision")))
    if cut is None:
        hint = "write for example   score > 0.8   or   score >= quantile(score, 0.3)"
        raise error(
            "learned rules accept the scores above a number between 0 and 1, or above a quantile",
            span,
            hint,
        )
    if cut.level is not None and (loaded.relations or options.joint):
        hint = "write a number as the cut-off, and bound rate(decision) with a `require`"
        raise error(
            "a share approved is for a table's rules alone, not for relations or --joint",
            span,
            hint,
        )
    return cut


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


def _usable_predicates(
    loaded: LoadedPolicy, lines: Sequence[Line], is_group_aware: bool
) -> list[st.Predicate]:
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
    if is_group_aware:
        return list(predicates.values())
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
