"""Rule lists over relations. An action is an atom with typed variables, plain or negated.

An argument's declared name is its type. A clause may use two variables of a type, which are then told
apart, so one review can speak for another. A type that some predicate relates to itself gets three, as
transitivity needs. Every clause is grounded once.
"""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations, pairwise, product

import numpy as np
from scipy import sparse

from fairlogic.data.relations import Relations
from fairlogic.hlmrf.grounding import Grounding
from fairlogic.hlmrf.problem import AT_MOST, LINEAR, Problem, Solution, SolverOptions, joined
from fairlogic.hlmrf.relational_grounding import ground_relations
from fairlogic.hlmrf.solving import solve
from fairlogic.hlmrf.truth import Truth
from fairlogic.hlmrf.weight_learning import learn_weights
from fairlogic.language import statements as st
from fairlogic.language import syntax as sx
from fairlogic.language.diagnostics import InputError
from fairlogic.language.program import Program
from fairlogic.language.relational_rules import lower_relational_rules
from fairlogic.learning.search.constraints import Constraints
from fairlogic.learning.search.likelihood import log_likelihood_of_state
from fairlogic.learning.search.rule_space import (
    Clause,
    Clauses,
    Options,
    Scored,
    Settings,
    canonical,
    tidy,
)
from fairlogic.measures.accuracy import area_under_roc
from fairlogic.runtime.arrays import Floats, Indices

_LONGEST_BODY = 3
_GROUNDINGS_PER_TARGET = 12
_LEAST_GROUNDING_LIMIT = 200_000
_WEIGHT_STEPS = 8
_FIRST_WEIGHT = 3.0
# What is left of the gain of a clause that still needs a literal to make sense.
_DANGLING_DISCOUNT = 0.7
_ITERATIONS = 1000


@dataclass(frozen=True, eq=False)
class RelationalTask:
    """The relations to learn from. `rows` are the targets of `score`; `truth` is what the search may see."""

    program: Program
    relations: Relations
    usable: Sequence[st.Predicate]
    rows: Indices
    truth: Truth
    # By predicate: +1 or -1 where an `expect` line gives its sign.
    signs: Mapping[str, int]


class RelationalSpace:
    """The `RuleSpace` of a program over relations."""

    def __init__(self, task: RelationalTask, constraints: Constraints, settings: Settings) -> None:
        self._task = task
        self._constraints = constraints
        self._settings = settings
        self._options = SolverOptions(
            gap=1e-5, drift=1.0, feasibility=1e-4, polish=False, iterations=_ITERATIONS
        )
        targets = [
            predicate
            for predicate in task.program.all(st.Predicate)
            if task.relations.by_name[predicate.name].targets.height
        ]
        names = _variable_names([*targets, *task.usable])
        self._variables = list(names.values())

        learnable = [
            target for target in targets if target in task.usable or target is _score_predicate(task)
        ]
        heads = [_atoms(predicate, names)[0] for predicate in learnable]
        bodies = [atom for predicate in task.usable for atom in _atoms(predicate, names)]
        self._actions = [(atom, negated) for atom in (*heads, *bodies) for negated in (False, True)]
        self._heads = 2 * len(heads)
        self.topics = np.arange(len(self._actions)) // 2
        # Each predicate with targets spends a rule on its prior.
        self.max_clauses = settings.max_rules - len(targets)

        self._by_inference = constraints.is_enforced & settings.joint
        self._offsets = constraints.offset
        self._matrix = constraints.matrix @ _row_selector(task)

        hard_rules = [rule for rule in task.program.all(st.Rule) if not rule.weight]
        self._fixed = [*(self._prior(predicate, names) for predicate in targets), *hard_rules]
        self._base = self._ground_rules(self._fixed, SolverOptions.ground_rules)
        self._ground = lru_cache(5000)(self._ground_clause)
        self._values = lru_cache(8)(self._values_of)
        # By clause, or by the position of a fixed rule.
        self._last_weights: dict[Clause | int, float] = {}

    def _prior(self, predicate: st.Predicate, names: Mapping[str, tuple[str, ...]]) -> st.Rule:
        """The rule that pulls a predicate's targets to the mean of their truth."""
        truth = self._task.truth
        targets = self._task.relations.by_name[predicate.name].targets["target"].to_numpy()
        known = truth.values[np.isin(truth.variables, targets)]
        rate = sx.number(tidy(known.mean(), 2) if len(known) else 0)
        return st.Rule(sx.compare(_atoms(predicate, names)[0], "=", rate), sx.number(1), squared=True)

    def with_margin(self, margin: float, loosening: float = 0.0) -> RelationalSpace:
        """The same problem with other bounds."""
        other = copy.copy(self)
        # The lines are judged on these very rows, so only rounding needs a margin.
        other._offsets = np.where(
            self._by_inference,
            self._constraints.offset - loosening,
            self._constraints.offsets(margin / 10, loosening),
        )
        return other

    def relaxed(self) -> RelationalSpace:
        """This very space: relations have no relaxed problem."""
        return self

    def score(self, clauses: Clauses) -> Scored:
        """Learn the weights of these clauses, from those that they had last, and work out their reward."""
        clauses = tuple(filter(self._ground, clauses))
        grounding = self._grounding(clauses)
        keys: list[Clause | int] = [*range(len(self._fixed)), *clauses]
        start = np.array([self._last_weights.get(key, _FIRST_WEIGHT) for key in keys])
        learned = learn_weights(grounding, start, self._task.truth, "loss", self._options, _WEIGHT_STEPS)
        relative = (learned.weights / learned.weights[0]).clip(0.01, 300)
        self._last_weights.update(zip(keys, relative.tolist(), strict=True))
        return self._judge(clauses, grounding, learned.weights)

    def _judge(self, clauses: Clauses, grounding: Grounding, weights: Floats) -> Scored:
        """The reward: 100·(fit - penalties), less what the priors charge and 1 for each dangling clause."""
        task = self._task
        constraints = self._constraints
        values = self._infer(grounding, weights).values
        is_row = np.isin(task.truth.variables, task.rows)
        labels = task.truth.values[is_row]
        scores = values[task.truth.variables[is_row]]
        if self._settings.by_likelihood:
            state = values.copy()
            state[task.truth.variables] = task.truth.values
            fit = log_likelihood_of_state(grounding.weighted(weights), state, task.truth.variables)
        elif np.isin(labels, (0, 1)).all():
            fit = (area_under_roc(scores.round(4), labels == 1) or 0.5) - task.truth.error(values)
        else:
            fit = 1 - task.truth.error(values) / float(task.truth.values.var())

        decisions = self._settings.cut.threshold.accepts(values)
        totals = np.where(constraints.on_decisions, self._matrix @ decisions, self._matrix @ values)
        excess = np.maximum(totals + self._offsets, 0) * ~self._by_inference
        nonlinear_penalty, nonlinear_excess = constraints.nonlinear_cost(
            values[task.rows], decisions[task.rows]
        )
        points = 100 * (fit - constraints.penalty @ excess - nonlinear_penalty)

        is_contrary = [self._is_contrary(clause) for clause in clauses]
        priors = self._settings.priors
        prior_cost = priors.cost(clauses, len(labels)) + priors.cost_of_signs(
            weights[len(self._fixed) :], is_contrary
        )
        dangling = sum(self._is_dangling(clause) for clause in clauses)
        return Scored(
            clauses=clauses,
            weights=weights,
            reward=float(points - prior_cost - dangling),
            excess=float(excess @ constraints.is_required) + nonlinear_excess,
        )

    def options(self, base: Scored, partial: Clause) -> Options:
        """The heads if `partial` is empty, and else the literals with which it still grounds."""
        if not partial:
            best = [self.options(base, (head,)).gains.max(axis=0, initial=0) for head in range(self._heads)]
            return Options.of_heads(np.array(best))
        values, errors = self._values(base)
        actions = []
        gains = []
        support = []
        for action, completions in self._extensions(partial):
            gain = np.max([_gains(terms, values, errors) for terms in completions], axis=0)
            if self._is_dangling((*partial, action)):
                gain = gain * _DANGLING_DISCOUNT
            actions.append(action)
            gains.append(gain)
            support.append(min(1.0, completions[0].size / len(values)))
        current_gains = np.zeros(2)
        if len(partial) > 1 and (grounding := self._ground(canonical([partial])[0])):
            current_gains = _gains(grounding.unit, values, errors)
        return Options(
            actions=np.array(actions, np.int64),
            gains=np.array(gains).reshape(-1, 2),
            support=np.array(support),
            current_gains=current_gains,
        )

    def _extensions(self, partial: Clause) -> Iterator[tuple[int, list[Problem]]]:
        """Each literal that may come next, with the ground terms of the longer clause.

        The first link of a chain leaves a variable of the head unbound, and so cannot ground by itself. It
        comes with the terms of each clause that completes it.
        """
        if len(partial) > _LONGEST_BODY:
            return
        is_last = len(partial) == _LONGEST_BODY
        for action in range(self._heads, len(self._actions)):
            longer = (*partial, action)
            if is_last and self._is_dangling(longer):
                continue
            if not self._may_follow(partial, action):
                continue
            if grounding := self._ground(canonical([longer])[0]):
                yield action, [grounding.unit]
            elif self._is_first_link(longer) and (ends := [own[0] for _, own in self._extensions(longer)]):
                yield action, ends

    def _is_first_link(self, clause: Clause) -> bool:
        head, *body = (_names([self._actions[action][0]]) for action in clause)
        return len(body) == 1 and bool(head - body[0]) and bool(body[0] - head)

    def rules(self, scored: Scored) -> list[tuple[st.Rule, int]]:
        """The weighted rules, scaled so that the heaviest has 10, each with its number of groundings."""
        grounding = self._grounding(scored.clauses)
        # The search gives each list only a few steps; the chosen one gets them all, if no line objects.
        polished = learn_weights(grounding, scored.weights, self._task.truth, "loss", self._options).weights
        is_better = self._judge(scored.clauses, grounding, polished).reward >= scored.reward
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
        atoms = [self._actions[earlier][0] for earlier in partial]
        atom, negated = self._actions[action]
        used = _names(atoms)
        variables = _names([atom])
        if atom in atoms or not variables & used:
            return False
        if negated and not variables <= used:
            return False
        # The variables of a type are taken in their order.
        steps = (step for names in self._variables for step in pairwise(names))
        return all(earlier in used | variables for earlier, later in steps if later in variables)

    def _rule(self, clause: Clause) -> st.Rule:
        head, *body = (
            sx.Not(atom) if negated else atom for atom, negated in map(self._actions.__getitem__, clause)
        )
        used = _names([head, *body])
        pairs = (pair for names in self._variables for pair in combinations(names, 2))
        tests = [sx.compare(sx.Name(a), "!=", sx.Name(b)) for a, b in pairs if {a, b} <= used]
        return st.Rule(sx.Implies(sx.all_of([*body, *tests]), head), sx.number(1), squared=True)

    def _ground_rules(self, rules: Sequence[st.Rule], limit: int) -> Grounding:
        program = replace(self._task.program, statements=(*self._task.program.all(st.Predicate), *rules))
        return ground_relations(
            lower_relational_rules(program), self._task.relations, SolverOptions(ground_rules=limit)
        )

    def _ground_clause(self, clause: Clause) -> Grounding | None:
        """The grounding of one clause, or None if it is unsafe, too large, or never grounds."""
        relations = self._task.relations
        sizes = [relation.atoms.height for relation in relations.by_name.values()]
        limit = max([_GROUNDINGS_PER_TARGET * relations.target_count, _LEAST_GROUNDING_LIMIT, *sizes])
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

    def _infer(self, grounding: Grounding, weights: Floats) -> Solution:
        """The MAP state. Joint inference takes a decision for its score."""
        constraints = self._constraints
        parts = [grounding.weighted(weights)]
        hard = np.flatnonzero(self._by_inference & constraints.is_required)
        if len(hard):
            parts.append(Problem.of(self._matrix[hard], self._offsets[hard], 0.0, AT_MOST, 0))
        soft = np.flatnonzero(self._by_inference & ~constraints.is_required)
        if len(soft):
            penalties = constraints.penalty[soft] * len(self._task.rows)
            parts.append(Problem.of(self._matrix[soft], self._offsets[soft], penalties, LINEAR, 0))
        if len(parts) == 1:
            return solve(parts[0], self._options)
        return solve(joined(parts, parts[0].variables), self._options)

    def _values_of(self, base: Scored) -> tuple[Floats, Floats]:
        """The MAP state, and its errors for all labelled targets and for those of `score` alone."""
        truth = self._task.truth
        values = self._infer(self._grounding(base.clauses), base.weights).values
        errors = np.zeros((2, len(values)))
        errors[:, truth.variables] = truth.values - values[truth.variables]
        errors[1] *= np.isin(np.arange(len(values)), self._task.rows)
        return values, errors

    def _is_dangling(self, clause: Clause) -> bool:
        """A further variable in just one observed atom only counts groundings, which is no reason to give."""
        atoms = [self._actions[action][0] for action in clause]
        for further in (name for names in self._variables for name in names[1:]):
            holders = [atom for atom in atoms if further in _names([atom])]
            if len(holders) == 1 and not self._task.relations.by_name[holders[0].function].is_open:
                return True
        return False

    def _is_contrary(self, clause: Clause) -> bool:
        """Whether a literal of the body moves the head against an `expect` line."""
        signs = [
            self._task.signs.get(atom.function, 0) * (-1 if negated else 1)
            for atom, negated in map(self._actions.__getitem__, clause)
        ]
        return any(sign * signs[0] < 0 for sign in signs[1:])


def _row_selector(task: RelationalTask) -> sparse.csr_array:
    """The matrix that picks the targets of `score` out of all targets."""
    count = len(task.rows)
    shape = (count, task.relations.target_count)
    return sparse.csr_array((np.ones(count), task.rows, np.arange(count + 1)), shape=shape)


def _gains(terms: Problem, values: Floats, errors: Floats) -> Floats:
    """How well the way that these terms would push the targets agrees with their errors."""
    push = -(np.maximum(terms.slacks(values), 0) @ terms.matrix)
    return np.asarray(10 * errors @ push / np.sqrt(len(values) * (push @ push) + 1e-9))


def _score_predicate(task: RelationalTask) -> st.Predicate | None:
    owners = (r.name for r in task.relations.by_name.values() if task.rows[0] in r.targets["target"])
    return task.program.predicates.get(next(owners, "").upper())


def _variable_names(predicates: Sequence[st.Predicate]) -> dict[str, tuple[str, ...]]:
    """The names for each type, from its initial where that is its own."""
    types = list(
        dict.fromkeys(_type(argument) for predicate in predicates for argument in predicate.arguments)
    )
    initials = Counter(kind[0].upper() for kind in types)
    short = {kind: kind[0].upper() if initials[kind[0].upper()] == 1 else kind for kind in types}
    counts = (Counter(map(_type, predicate.arguments)) for predicate in predicates)
    related = {kind for count in counts for kind, times in count.items() if times > 1}
    return {
        kind: (name, f"{name}2", f"{name}3")[: 3 if kind in related else 2] for kind, name in short.items()
    }


def _type(argument: str) -> str:
    """`Person1` and `Person2` are of one type."""
    return argument.rstrip("0123456789") or argument


def _atoms(predicate: st.Predicate, names: Mapping[str, tuple[str, ...]]) -> list[sx.Call]:
    choices = product(*(names[_type(argument)] for argument in predicate.arguments))
    distinct = (choice for choice in choices if all(a != b for a, b in combinations(choice, 2)))
    return [sx.Call(predicate.name, tuple(map(sx.Name, choice))) for choice in distinct]


def _names(nodes: Sequence[sx.Expr]) -> set[str]:
    return {part.name for node in nodes for part in sx.walk(node) if isinstance(part, sx.Name)}
