"""Rule lists over relations. An action is an atom with typed variables, plain or negated.

An argument's declared name is its type. A clause may use two variables of a type, which are then
told apart, so one review can speak for another. Every clause is grounded once.
"""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np
from scipy import sparse

from fairlogic.data.relations import Relations
from fairlogic.hlmrf.grounding import Grounding
from fairlogic.hlmrf.options import SolverOptions
from fairlogic.hlmrf.problem import AT_MOST, LINEAR, Problem, Solution, joined
from fairlogic.hlmrf.relational_grounding import ground_relations
from fairlogic.hlmrf.solving import solve
from fairlogic.hlmrf.truth import Truth
from fairlogic.hlmrf.weight_learning import learn_weights
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError
from fairlogic.language.program import Program
from fairlogic.language.relational_rules import lower_relational_rules
from fairlogic.measures.accuracy import area_under_roc
from fairlogic.runtime.arrays import Floats, Indices
from fairlogic.structure.constraints import HALF, Constraints
from fairlogic.structure.rule_space import Clause, Clauses, Memo, Options, Priors, Scored, canonical, tidy

_LONGEST_BODY, _GROUNDINGS_PER_TARGET, _WEIGHT_STEPS = 3, 12, 8
_ITERATIONS = 1000


@dataclass(frozen=True, eq=False)
class RelationalTask:
    """`rows` are the targets of `score`; `truth` holds what the search may see, of all predicates."""

    program: Program
    relations: Relations
    usable: Sequence[st.Predicate]
    rows: Indices
    truth: Truth
    # By predicate: +1 or -1 where an `expect` line gives its sign.
    signs: Mapping[str, int]


class RelationalSpace:
    def __init__(
        self, task: RelationalTask, constraints: Constraints, priors: Priors, max_rules: int, joint: bool
    ) -> None:
        self._task, self._constraints, self._priors = task, constraints, priors
        self._options = SolverOptions(
            gap=1e-5, drift=1.0, feasibility=1e-4, polish=False, iterations=_ITERATIONS
        )
        targets = [
            found
            for found in task.program.all(st.Predicate)
            if task.relations.by_name[found.name].targets.height
        ]
        names = _variable_names([*targets, *task.usable])
        heads = [
            _atoms(found, names)[0] for found in targets if found in task.usable or found is _scored(task)
        ]
        bodies = [atom for found in task.usable for atom in _atoms(found, names)]
        self._actions = [(atom, negated) for atom in (*heads, *bodies) for negated in (False, True)]
        self._heads, self._twins = 2 * len(heads), list(names.values())
        self._fixed = [
            *(self._prior(found, names) for found in targets),
            *(r for r in task.program.all(st.Rule) if not r.weight),
        ]
        self.action_count, self.max_clauses = len(self._actions), max_rules - len(targets)
        self._by_inference, self._offsets = constraints.is_enforced & joint, constraints.offset
        count = len(task.rows)
        shape = (count, task.relations.target_count)
        self._matrix = constraints.matrix @ sparse.csr_array(
            (np.ones(count), task.rows, np.arange(count + 1)), shape=shape
        )
        self._ground, self._values = Memo(self._grounded, 5000), Memo(self._values_of, 8)
        self._base = self._ground_rules(self._fixed, SolverOptions.ground_rules)
        self._last_weights: dict[Clause | int, float] = {}

    def _prior(self, predicate: st.Predicate, names: Mapping[str, tuple[str, str]]) -> st.Rule:
        truth, own = (
            self._task.truth,
            self._task.relations.by_name[predicate.name].targets["target"].to_numpy(),
        )
        known = truth.values[np.isin(truth.variables, own)]
        rate = sx.number(tidy(known.mean(), 2) if len(known) else 0)
        return st.Rule(sx.compare(_atoms(predicate, names)[0], "=", rate), sx.number(1), squared=True)

    def with_margin(self, margin: float, loosening: float = 0.0) -> RelationalSpace:
        """The lines are judged on these very rows, so only rounding needs a margin."""
        other = copy.copy(self)
        other._offsets = np.where(
            self._by_inference,
            self._constraints.offset - loosening,
            self._constraints.offsets(margin / 10, loosening),
        )
        return other

    def relaxed(self) -> RelationalSpace:
        return self

    def score(self, clauses: Clauses) -> Scored:
        """Weights start from those that the same clauses had last."""
        task, grounding = self._task, self._grounding(clauses)
        keys: list[Clause | int] = [*range(len(self._fixed)), *clauses]
        start = np.array([self._last_weights.get(key, 3.0) for key in keys])
        weights = learn_weights(grounding, start, task.truth, "loss", self._options, _WEIGHT_STEPS).weights
        self._last_weights.update(zip(keys, (weights / weights[0]).clip(0.01, 300).tolist(), strict=True))
        return self._judged(clauses, grounding, weights)

    def _judged(self, clauses: Clauses, grounding: Grounding, weights: Floats) -> Scored:
        task, constraints, values = self._task, self._constraints, self._inferred(grounding, weights).values
        is_row = np.isin(task.truth.variables, task.rows)
        truth, scores = task.truth.values[is_row], values[task.truth.variables[is_row]]
        if np.isin(truth, (0, 1)).all():
            fit = (area_under_roc(scores.round(4), truth == 1) or 0.5) - task.truth.error(values)
        else:
            fit = 1 - task.truth.error(values) / float(task.truth.values.var())
        totals = self._matrix @ HALF.accepts(values), self._matrix @ values
        excess = (
            np.maximum(np.where(constraints.on_decisions, *totals) + self._offsets, 0) * ~self._by_inference
        )
        charge, missed = constraints.nonlinear_cost(values[task.rows])
        priors = self._priors.cost(
            clauses, weights[len(self._fixed) :], list(map(self._is_contrary, clauses)), len(truth)
        )
        reward = (
            100 * (fit - constraints.penalty @ excess - charge)
            - priors
            - sum(map(self._is_dangling, clauses))
        )
        return Scored(clauses, weights, float(reward), float(excess @ constraints.is_required) + missed)

    def options(self, base: Scored, partial: Clause) -> Options:
        if not partial:
            best = [self.options(base, (head,)).gains.max(axis=0, initial=0) for head in range(self._heads)]
            return Options(np.arange(self._heads), np.array(best), np.ones(self._heads), np.zeros(2))
        values, errors = self._values(base)
        found = {}
        for action in range(self._heads, len(self._actions)) if len(partial) <= _LONGEST_BODY else ():
            is_last = len(partial) == _LONGEST_BODY and self._is_dangling((*partial, action))
            if (
                not is_last
                and self._may_follow(partial, action)
                and (ground := self._ground(canonical([(*partial, action)])[0]))
            ):
                gains = _gains(ground.unit, values, errors) * (
                    0.7 if self._is_dangling((*partial, action)) else 1
                )
                found[action] = [*gains, min(1, ground.unit.size / len(values))]
        table = np.array(list(found.values())).reshape(-1, 3)
        own = self._ground(canonical([partial])[0]) if partial[1:] else None
        return Options(
            np.array(list(found), np.int64),
            table[:, :2],
            table[:, 2],
            _gains(own.unit, values, errors) if own else np.zeros(2),
        )

    def rules(self, scored: Scored) -> list[tuple[st.Rule, int]]:
        grounding = self._grounding(scored.clauses)
        # The search gives each list only a few steps; the chosen one gets them all, if no line objects.
        polished = learn_weights(grounding, scored.weights, self._task.truth, "loss", self._options).weights
        is_better = self._judged(scored.clauses, grounding, polished).reward >= scored.reward
        weights = polished if is_better else scored.weights
        weights = weights / weights.max() * 10
        listed = zip(grounding.rules, weights.tolist(), grounding.counts(), strict=True)
        return [
            (replace(rule, weight=sx.number(tidy(weight, 3))), size)
            for rule, weight, size in listed
            if rule.weight
        ]

    def _may_follow(self, partial: Clause, action: int) -> bool:
        """A literal shares a variable with the clause, and a negated one brings no new variable."""
        atoms, (atom, negated) = [self._actions[earlier][0] for earlier in partial], self._actions[action]
        used, own = _names(atoms), _names([atom])
        # Of two new variables of a type, the first is taken first.
        is_orderly = all(first in used | own for first, second in self._twins if second in own)
        return atom not in atoms and bool(own & used) and is_orderly and (not negated or own <= used)

    def _rule(self, clause: Clause) -> st.Rule:
        head, *body = (
            sx.Not(atom) if negated else atom for atom, negated in map(self._actions.__getitem__, clause)
        )
        used = _names([head, *body])
        tests = [sx.compare(sx.Name(a), "!=", sx.Name(b)) for a, b in self._twins if {a, b} <= used]
        return st.Rule(sx.Implies(sx.all_of([*body, *tests]), head), sx.number(1), squared=True)

    def _ground_rules(self, rules: Sequence[st.Rule], limit: int) -> Grounding:
        program = replace(self._task.program, statements=(*self._task.program.all(st.Predicate), *rules))
        return ground_relations(
            lower_relational_rules(program), self._task.relations, SolverOptions(ground_rules=limit)
        )

    def _grounded(self, clause: Clause) -> Grounding | None:
        """None for a clause that is unsafe, too large, or never grounds."""
        relations = self._task.relations
        limit = max(
            [
                _GROUNDINGS_PER_TARGET * relations.target_count,
                *(r.atoms.height for r in relations.by_name.values()),
            ]
        )
        try:
            grounding = self._ground_rules([self._rule(clause)], limit)
        except InputError:
            return None
        return grounding if grounding.unit.size else None

    def _grounding(self, clauses: Clauses) -> Grounding:
        parts = [self._base.unit]
        for origin, clause in enumerate(clauses, len(self._fixed)):
            if ground := self._ground(clause):
                parts.append(replace(ground.unit, origin=np.full(ground.unit.size, origin, np.int32)))
        return Grounding.of([*self._fixed, *map(self._rule, clauses)], parts, self._base.unit.variables)

    def _inferred(self, grounding: Grounding, weights: Floats) -> Solution:
        """Joint inference takes a decision for its score."""
        parts, constraints = [grounding.weighted(weights)], self._constraints
        for is_required, kind in ((True, AT_MOST), (False, LINEAR)):
            chosen = np.flatnonzero(self._by_inference & (constraints.is_required == is_required))
            prices = 0.0 if is_required else constraints.penalty[chosen] * len(self._task.rows)
            parts += (
                [Problem.of(self._matrix[chosen], self._offsets[chosen], prices, kind, 0)]
                if len(chosen)
                else []
            )
        return solve(joined(parts, parts[0].variables) if parts[1:] else parts[0], self._options)

    def _values_of(self, base: Scored) -> tuple[Floats, Floats]:
        """The MAP state, and its errors for all labelled targets and for those of `score` alone."""
        truth, values = self._task.truth, self._inferred(self._grounding(base.clauses), base.weights).values
        errors = np.zeros((2, len(values)))
        errors[:, truth.variables] = truth.values - values[truth.variables]
        errors[1] *= np.isin(np.arange(len(values)), self._task.rows)
        return values, errors

    def _is_dangling(self, clause: Clause) -> bool:
        """A second variable in just one observed atom only counts groundings, which is no reason to give."""
        atoms = [self._actions[action][0] for action in clause]
        holders = ([atom for atom in atoms if second in _names([atom])] for _, second in self._twins)
        return any(
            len(own) == 1 and not self._task.relations.by_name[own[0].function].is_open for own in holders
        )

    def _is_contrary(self, clause: Clause) -> bool:
        signs = [
            self._task.signs.get(atom.function, 0) * (-1 if negated else 1)
            for atom, negated in map(self._actions.__getitem__, clause)
        ]
        return any(sign * signs[0] < 0 for sign in signs[1:])


def _gains(terms: Problem, values: Floats, errors: Floats) -> Floats:
    """How well the way that these terms would push the targets agrees with their errors."""
    push = -(np.maximum(terms.slacks(values), 0) @ terms.matrix)
    return np.asarray(10 * errors @ push / np.sqrt(len(values) * (push @ push) + 1e-9))


def _scored(task: RelationalTask) -> st.Predicate | None:
    owners = (r.name for r in task.relations.by_name.values() if task.rows[0] in r.targets["target"])
    return task.program.predicates.get(next(owners, "").upper())


def _variable_names(predicates: Sequence[st.Predicate]) -> dict[str, tuple[str, str]]:
    """Two names for each type: its initial where that is its own."""
    types = list(
        dict.fromkeys(_type(argument) for predicate in predicates for argument in predicate.arguments)
    )
    initials = Counter(kind[0].upper() for kind in types)
    short = {kind: kind[0].upper() if initials[kind[0].upper()] == 1 else kind for kind in types}
    return {kind: (name, f"{name}2") for kind, name in short.items()}


def _type(argument: str) -> str:
    """`Person1` and `Person2` are of one type."""
    return argument.rstrip("0123456789") or argument


def _atoms(predicate: st.Predicate, names: Mapping[str, tuple[str, str]]) -> list[sx.Call]:
    choices = product(*(names[_type(argument)] for argument in predicate.arguments))
    distinct = (choice for choice in choices if all(a != b for a, b in combinations(choice, 2)))
    return [sx.Call(predicate.name, tuple(map(sx.Name, choice))) for choice in distinct]


def _names(nodes: Sequence[sx.Expr]) -> set[str]:
    return {part.name for node in nodes for part in sx.walk(node) if isinstance(part, sx.Name)}
